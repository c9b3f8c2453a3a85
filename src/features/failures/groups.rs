//! Counts the failed jobs by class and error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::entry::{Failure, GroupName, group_name};
use super::scan::{Fingerprints, Scan};
use super::{Set, SetCounts};
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::runtime::Waker;
use crate::core::store::Pool;

const MOST_GROUPS: usize = 1000;
const LONGEST_MESSAGE: usize = 500;

/// Both sets at one moment.
#[derive(Serialize)]
pub struct Summary {
    /// Largest first.
    groups: Vec<Group>,
    /// The jobs for whose group there was no room.
    ungrouped: u64,
}

#[derive(Default, Serialize)]
struct Group {
    class: String,
    error: String,
    count: u64,
    #[serde(flatten)]
    counts: SetCounts,
    first_at: Option<f64>,
    last_at: Option<f64>,
    /// The job that failed last.
    example: Option<Example>,
}

#[derive(Serialize)]
struct Example {
    set: Set,
    score: f64,
    jid: Option<String>,
    queue: Option<String>,
    /// The error's, or the start of an unreadable entry, up to its arguments.
    message: Option<String>,
}

/// `None` if the waker was interrupted.
pub fn summarize(pool: &Pool, waker: &Waker) -> Result<Option<Summary>> {
    let (mut groups, mut ungrouped) = (BTreeMap::<GroupName, Group>::new(), 0);
    let mut seen = Fingerprints::default();
    let is_complete = Scan::new(&Set::BOTH).visit(pool, waker, |entry| {
        if !seen.insert(entry) {
            return;
        }
        let job = Payload::read(&entry.bytes);
        let name = group_name(job.as_ref());
        if groups.len() < MOST_GROUPS || groups.contains_key(&name) {
            groups.entry(name).or_default().add(entry, job.as_ref());
        } else {
            ungrouped += 1;
        }
    })?;
    let mut groups: Vec<_> =
        groups.into_iter().map(|((class, error), group)| Group { class, error, ..group }).collect();
    groups.sort_by_key(|group| Reverse(group.count));
    Ok(is_complete.then_some(Summary { groups, ungrouped }))
}

impl Group {
    fn add(&mut self, entry: &Failure, job: Option<&Payload>) {
        self.counts.add(entry.set);
        self.count = self.counts.total();
        let (first_at, last_at) = entry.failure_times(job);
        self.first_at = self.first_at.into_iter().chain(first_at).reduce(f64::min);
        if self.example.is_none() || last_at > self.last_at {
            (self.last_at, self.example) = (last_at, Some(Example::of(entry, job)));
        }
    }
}

impl Example {
    fn of(entry: &Failure, job: Option<&Payload>) -> Self {
        let message = match job {
            Some(job) => job.get::<String>("error_message"),
            None => String::from_utf8_lossy(&entry.bytes).split(r#""args""#).next().map(str::to_owned),
        };
        Self {
            set: entry.set,
            score: entry.score,
            jid: job.and_then(|job| job.name("jid")),
            queue: job.and_then(|job| job.name("queue")),
            message: message.map(|message| message.chars().take(LONGEST_MESSAGE).collect()),
        }
    }
}
