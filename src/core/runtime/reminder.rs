//! Keeps a lasting fault from filling the log.

use std::time::{Duration, Instant};

pub(crate) struct Reminder {
    interval: Duration,
    last: Option<Instant>,
}

impl Reminder {
    pub fn every(interval: Duration) -> Self {
        Self { interval, last: None }
    }

    /// Whether to report the fault now. It is true the first time, and then once an interval.
    pub fn take_if_due(&mut self) -> bool {
        let is_due = self.last.is_none_or(|at| at.elapsed() >= self.interval);
        if is_due {
            self.last = Some(Instant::now());
        }
        is_due
    }
}
