//! Searches the history, in commands that each take Redis a moment.

use std::collections::BTreeMap;

use redis::RedisResult;
use serde::Deserialize;

use super::index::{self, Kind};
use super::segment::Label;
use super::{LANES, keys, record};
use crate::core::error::Result;
use crate::core::store::{Pool, Socket, args, scripts};

/// Labels, and so windows of indexes, in one round trip.
const AT_ONCE: usize = 1000;
const FORGOTTEN: &str = "forgotten";

/// What a record must have.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Query {
    /// This jid, or Active Job's id.
    Id(String),
    /// One value of each group.
    Terms(Vec<Vec<String>>),
}

/// A search that is under way. It gives the newest records first, as far as two lanes allow.
pub struct Reading {
    kind: Kind,
    groups: Vec<Vec<String>>,
    /// The segments that may have a match, oldest first. `None` until the inboxes have been read.
    segments: Option<Vec<Label>>,
}

impl Reading {
    /// Reads nothing yet.
    pub fn new(query: Query) -> Self {
        let (kind, groups) = match query {
            Query::Id(id) => (Kind::Id, vec![vec![id]]),
            Query::Terms(groups) => (Kind::Term, groups),
        };
        Self { kind, groups, segments: None }
    }

    /// Some more of the lines that match, perhaps none. `None` at the end.
    pub fn next_lines(&mut self, pool: &Pool) -> Result<Option<Vec<String>>> {
        let Some(segments) = &mut self.segments else {
            // The inboxes come first, since their records move on to segments.
            let lines = pool.run(read_inboxes)?;
            self.segments = Some(pool.run(|redis| self.candidates(redis, &LANES))?);
            return Ok(Some(self.matches(&lines)));
        };
        let Some(&label) = segments.last() else { return Ok(None) };
        let key = format!("{}{}", keys::HISTORY_SEGMENT_PREFIX, label.number);
        let body: Option<Vec<u8>> = pool.run(|redis| redis::cmd("GET").arg(&key).query(redis))?;
        segments.pop();
        Ok(Some(self.matches(&label.unpack(&body.unwrap_or_default()))))
    }

    /// Whether the history has had a record with this id, and has dropped it.
    pub fn is_forgotten(&self, pool: &Pool) -> Result<bool> {
        Ok(!pool.run(|redis| self.candidates(redis, &[FORGOTTEN]))?.is_empty())
    }

    fn matches(&self, lines: &[u8]) -> Vec<String> {
        let mut met = vec![false; self.groups.len()];
        let mut matching = record::select(lines, |line| {
            met.fill(false);
            index::visit(line, |kind, value| {
                for (is_met, group) in met.iter_mut().zip(&self.groups) {
                    *is_met |= kind == self.kind && group.iter().any(|wanted| wanted.as_bytes() == value);
                }
            });
            !met.contains(&false)
        });
        matching.reverse();
        matching
    }

    fn candidates(&self, redis: &mut Socket, shelves: &[&str]) -> RedisResult<Vec<Label>> {
        let mut found = BTreeMap::new();
        for shelf in shelves {
            let key = format!("{}{shelf}", keys::HISTORY_SHELF_PREFIX);
            // From the end, so that a label which is added or dropped meanwhile makes it skip none.
            for page in 0_isize.. {
                let (first, last) = (-(page + 1) * AT_ONCE as isize, -page * AT_ONCE as isize - 1);
                let texts: Vec<String> = redis::cmd("LRANGE").arg(&key).arg(first).arg(last).query(redis)?;
                let mut labels: Vec<_> = texts.iter().filter_map(|text| Label::parse(text)).collect();
                for group in &self.groups {
                    labels = self.having_any(redis, labels, group)?;
                }
                found.extend(labels.into_iter().map(|label| (label.number, label)));
                if texts.len() < AT_ONCE {
                    break;
                }
            }
        }
        Ok(found.into_values().collect())
    }

    fn having_any(&self, redis: &mut Socket, labels: Vec<Label>, group: &[String]) -> RedisResult<Vec<Label>> {
        let fingerprints = Vec::from_iter(group.iter().map(|value| index::fingerprint(value.as_bytes())));
        let mut pipe = redis::pipe();
        for (label, fingerprint) in labels.iter().flat_map(|label| fingerprints.iter().map(move |each| (label, *each)))
        {
            let (prefix, window) = match self.kind {
                Kind::Id => (keys::HISTORY_IDS_PREFIX, label.ids.window(fingerprint)),
                Kind::Term => (keys::HISTORY_SEGMENT_PREFIX, label.terms.window(fingerprint)),
            };
            pipe.cmd("GETRANGE").arg(format!("{prefix}{}", label.number)).arg(window.start).arg(window.end - 1);
        }
        if pipe.is_empty() {
            return Ok(Vec::new());
        }
        let windows: Vec<Vec<u8>> = pipe.query(redis)?;
        let has_any =
            |windows: &[Vec<u8>]| windows.iter().zip(&fingerprints).any(|(bytes, each)| index::is_in(bytes, *each));
        let pairs = labels.into_iter().zip(windows.chunks(group.len()));
        Ok(pairs.filter(|(_, windows)| has_any(windows)).map(|(label, _)| label).collect())
    }
}

fn read_inboxes(redis: &mut Socket) -> RedisResult<Vec<u8>> {
    let mut lines = Vec::new();
    for lane in LANES {
        let (mut from, mut end) = (0, u64::MAX);
        while from < end {
            let (up_to, last, entries): (u64, u64, Vec<Vec<u8>>) =
                scripts::history::READ.invoke(redis, &args! { lane, from })?;
            lines.extend(entries.concat());
            // What comes during the search is left out, or a flood would keep it going.
            (from, end) = (up_to, end.min(last));
        }
    }
    Ok(lines)
}
