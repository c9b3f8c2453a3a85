//! Cron as Redis knows it, for a process that has no schedule file.

use std::collections::{BTreeMap, HashMap};

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::runtime::clock;
use crate::store::{Socket, keys};

/// A version of the file counts as live for this many seconds after its last tick.
pub(super) const FILE_LIFE: f64 = 5.0;

/// When this changes, the entry starts afresh.
#[derive(Serialize, Deserialize)]
pub(super) struct Timing {
    pub cron: String,
    pub zone: Option<String>,
    pub enabled: bool,
}

#[derive(Deserialize)]
pub(super) struct Stored {
    pub timing: String,
    class: String,
    pub file: String,
    pub last: i64,
    ran: Option<i64>,
}

#[derive(Serialize)]
pub(crate) struct EntryStatus {
    name: String,
    class: String,
    #[serde(flatten)]
    timing: Timing,
    last_run: Option<i64>,
    next_run: Option<i64>,
    overdue: f64,
}

pub(super) fn parse_run(member: &str) -> Option<(i64, &str)> {
    let (occurrence, name) = member.split_once(':')?;
    Some((occurrence.parse().ok()?, name))
}

/// The entries of every live file; with no poller running, those of the last one.
pub(crate) fn read(redis: &mut Socket) -> RedisResult<Vec<EntryStatus>> {
    let mut pipe = redis::pipe();
    pipe.hgetall(keys::CRON_ENTRIES).zrange_withscores(keys::CRON_FILES, 0, -1).zrange(keys::CRON_PENDING, 0, -1);
    let (entries, files, pending): (BTreeMap<String, String>, Vec<(String, _)>, Vec<String>) = pipe.query(redis)?;
    let (now, latest) = (clock::now(), files.last().map_or(0.0, |(_, ticked)| *ticked));
    let files: HashMap<_, _> = files.into_iter().collect();

    let statuses = entries.into_iter().filter_map(|(name, stored)| {
        let stored: Stored = serde_json::from_str(&stored).ok()?;
        files.get(&stored.file).filter(|ticked| latest - **ticked <= FILE_LIFE)?;
        let timing: Timing = serde_json::from_str(&stored.timing).ok()?;
        let line = Line::parse(&timing.cron, timing.zone.as_deref()).ok().filter(|_| timing.enabled);
        let next_after = |second| line.as_ref()?.next_after(second);
        let pending = pending.iter().filter_map(|run| parse_run(run)).filter(|(_, of)| *of == name).map(|(at, _)| at);
        let overdue = pending.chain(next_after(stored.last)).min().map_or(0.0, |due| (now - due as f64).max(0.0));
        Some(EntryStatus {
            next_run: next_after(now as i64),
            name,
            class: stored.class,
            timing,
            last_run: stored.ran,
            overdue,
        })
    });
    Ok(statuses.collect())
}

/// Leaves a run for the next poller that ticks. False if there is no such entry.
pub(crate) fn request_run(redis: &mut Socket, name: &str) -> RedisResult<bool> {
    let known = redis::cmd("HEXISTS").arg(keys::CRON_ENTRIES).arg(name).query(redis)?;
    if known {
        let member = format!("{}:{name}", clock::now() as i64);
        redis::cmd("ZADD").arg(keys::CRON_PENDING).arg("NX").arg(0).arg(member).exec(redis)?;
    }
    Ok(known)
}
