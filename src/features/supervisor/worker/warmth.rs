//! Whether a worker would make a better template than what it was forked from.

use std::time::{Duration, Instant};

use super::Terms;
use super::memory::resident_megabytes;

/// Each template needs this many times the jobs of the last. Most of what a worker comes to own is made once, such as
/// the code of a rare job, so there is ever less to gain.
const JOBS_PER_GENERATION: u64 = 4;
/// A worker that owns less has lost too little for another round of forks.
const LEAST_OWN_MEGABYTES: u64 = 32;
/// The kernel walks every page to say which are shared.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Warmth {
    terms: Terms,
    next_check: Instant,
    is_warm: bool,
}

impl Warmth {
    pub fn new(terms: Terms) -> Self {
        Self { terms, next_check: Instant::now(), is_warm: false }
    }

    /// `jobs` is how many it has run.
    pub fn check(&mut self, jobs: u64) -> bool {
        let needed = JOBS_PER_GENERATION.saturating_pow(self.terms.generation);
        if self.terms.refork_after.is_some_and(|first| jobs >= first.saturating_mul(needed))
            && Instant::now() >= self.next_check
        {
            self.next_check = Instant::now() + CHECK_INTERVAL;
            self.is_warm = resident_megabytes().is_some_and(|size| is_worth_forking(&self.terms, size, own_megabytes));
        }
        self.is_warm
    }
}

/// Its forks start at its size, so they need room to grow below `max_memory`.
fn is_worth_forking(terms: &Terms, size: u64, own: impl FnOnce() -> Option<u64>) -> bool {
    let has_faded = |own| own >= LEAST_OWN_MEGABYTES.max(size / 4);
    terms.max_memory.is_none_or(|limit| size <= limit - limit / 5)
        && (terms.generation == 0 || own().is_some_and(has_faded))
}

/// What it has written, and shares with no other process.
fn own_megabytes() -> Option<u64> {
    let totals = std::fs::read_to_string("/proc/self/smaps_rollup").ok()?;
    let kilobytes = totals.split_once("Private_Dirty:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? / 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_template_needs_a_faded_saving_and_any_needs_room_to_grow() {
        let worth = |generation, max_memory, size, own| {
            let terms = Terms { max_memory, exit_time: Duration::ZERO, refork_after: Some(1), generation };
            is_worth_forking(&terms, size, || Some(own))
        };
        assert_eq!(
            [worth(0, None, 400, 0), worth(0, Some(500), 400, 0), worth(0, Some(500), 401, 0)],
            [true, true, false]
        );
        assert_eq!([worth(1, None, 400, 99), worth(1, None, 400, 100), worth(1, None, 60, 31)], [false, true, false]);
    }
}
