//! How many jobs a capsule runs at once, and what a feature that changes it can know.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Fetcher;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Size {
    pub threads: usize,
    /// Why it is not larger. `None` where it is fixed.
    pub bound: Option<&'static str>,
    /// While this many jobs run, an idle thread gets none.
    #[serde(skip)]
    pub most_running: usize,
}

impl Size {
    pub(super) fn fixed(threads: usize) -> Self {
        Self { threads, bound: None, most_running: usize::MAX }
    }
}

/// What a capsule's threads do, and have done in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub running: usize,
    pub long: usize,
    pub ended: u64,
    /// The time that its jobs have taken so far, whether or not they have ended.
    pub thread_time: Duration,
    pub since_last_start: Duration,
}

impl Fetcher {
    /// How many jobs the capsule runs at once, and why not more.
    pub fn size(&self, capsule: usize) -> (usize, Option<&'static str>) {
        let Size { threads, bound, .. } = self.state.lock().capsules[capsule].size;
        (threads, bound)
    }

    /// Running jobs are left alone, however many they are.
    pub(crate) fn resize(&self, capsule: usize, size: Size) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.capsules[capsule].size = size;
        state.feed(capsule, now);
        if state.has_job(capsule, now) {
            state.capsules[capsule].threads.wake_next();
        }
    }

    pub(crate) fn activity(&self, capsule: usize, long_from: Duration) -> Activity {
        let (state, now) = (self.state.lock(), Instant::now());
        let ages = || state.ledger.runs().filter(|run| run.capsule == capsule).map(|run| now - run.since);
        let capsule = &state.capsules[capsule];
        Activity {
            running: capsule.running,
            long: ages().filter(|age| *age >= long_from).count(),
            ended: capsule.ended,
            thread_time: capsule.time_of_ended + ages().sum(),
            since_last_start: now - capsule.threads.last_start(),
        }
    }
}
