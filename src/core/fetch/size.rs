//! How many jobs a capsule runs at once, and what a feature that changes it can know.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Fetcher;

/// While a job is put off, the line is looked at this often.
const LINE_POLL: Duration = Duration::from_millis(10);
/// Ruby lets a computing thread keep the GVL for 100 ms, and this outlasts two such turns.
const LONGEST_PUT_OFF: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Size {
    pub threads: usize,
    /// Why it is not larger. `None` where it is fixed.
    pub bound: Option<&'static str>,
    /// While this many jobs run, an idle thread gets none.
    #[serde(skip)]
    pub most_running: usize,
    /// While more of its threads than this are in line for the GVL, the next job is put off.
    #[serde(skip)]
    pub longest_line: usize,
}

impl Size {
    pub(super) fn fixed(threads: usize) -> Self {
        Self { threads, bound: None, most_running: usize::MAX, longest_line: usize::MAX }
    }
}

/// Times a capsule's starts by the line for the GVL. A job that joined the line would add no work done, and would slow
/// every job in it.
pub(super) struct GvlLine {
    length: Box<dyn Fn() -> usize + Send>,
    put_off_until: Option<Instant>,
}

impl GvlLine {
    /// When to ask again, if the next job must not start now.
    pub fn put_off(&mut self, longest: usize, last_start: Instant, now: Instant) -> Option<Instant> {
        if self.put_off_until.is_none_or(|until| until <= now) {
            let is_crowded = now < last_start + LONGEST_PUT_OFF && (self.length)() > longest;
            self.put_off_until = is_crowded.then(|| now + LINE_POLL);
        }
        self.put_off_until
    }

    pub fn has_put_off(&self) -> bool {
        self.put_off_until.is_some()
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

    /// `length` counts the capsule's threads that are in line for the GVL. It runs under the fetcher's lock.
    pub(crate) fn watch_gvl_line(&self, capsule: usize, length: impl Fn() -> usize + Send + 'static) {
        self.state.lock().capsules[capsule].gvl_line = Some(GvlLine { length: Box::new(length), put_off_until: None });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_puts_a_job_off_until_the_next_look_but_not_for_ever() {
        let (start, mut line) = (Instant::now(), GvlLine { length: Box::new(|| 2), put_off_until: None });
        assert_eq!(line.put_off(2, start, start), None);
        assert_eq!(line.put_off(1, start, start), Some(start + LINE_POLL));
        assert_eq!(line.put_off(2, start, start + LINE_POLL / 2), Some(start + LINE_POLL));
        assert_eq!(line.put_off(1, start, start + LONGEST_PUT_OFF), None);
    }
}
