//! One of the places that the supervisor keeps filled, and the backoff while its workers keep dying.

use std::time::{Duration, Instant};

/// A worker that has lived this long was not in a crash loop.
pub(super) const STABLE_LIFE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MOST_BOOT_TIME_DOUBLINGS: u32 = 4;

pub(super) struct Position {
    next_fork: Instant,
    /// What follows the next early death. The first is replaced at once.
    pause: Duration,
    failed_boots: u32,
    /// Its worker was drained, and gets no successor.
    pub is_closed: bool,
}

impl Position {
    pub fn new() -> Self {
        Self { next_fork: Instant::now(), pause: Duration::ZERO, failed_boots: 0, is_closed: false }
    }

    pub fn may_fork(&self, now: Instant) -> bool {
        now >= self.next_fork && !self.is_closed
    }

    /// In a row.
    pub fn failed_boots(&self) -> u32 {
        self.failed_boots
    }

    /// How long its next worker may take to boot. A slow boot looks like one that hangs, so each failure doubles it.
    pub fn boot_time(&self, least: Duration, slowest_boot: Duration) -> Duration {
        (least * (1 << self.failed_boots.min(MOST_BOOT_TIME_DOUBLINGS))).max(slowest_boot * 2)
    }

    /// Its worker has ended unasked, this long after its boot if it got that far. Returns the pause before the next.
    pub fn vacate(&mut self, life: Option<Duration>) -> Duration {
        self.failed_boots = if life.is_some() { 0 } else { self.failed_boots.saturating_add(1) };
        let pause = if life.is_some_and(|life| life >= STABLE_LIFE) { Duration::ZERO } else { self.pause };
        self.pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.next_fork = Instant::now() + pause;
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_that_boots_slowly_gets_the_time_that_it_needs() {
        let (mut position, seconds) = (Position::new(), Duration::from_secs);
        let mut times = Vec::new();
        for _ in 0..6 {
            times.push(position.boot_time(seconds(35), Duration::ZERO).as_secs());
            position.vacate(None);
        }
        assert_eq!(times, [35, 70, 140, 280, 560, 560]);

        position.vacate(Some(STABLE_LIFE));
        assert_eq!([1, 100].map(|slowest| position.boot_time(seconds(35), seconds(slowest)).as_secs()), [35, 200]);
    }

    #[test]
    fn the_pause_doubles_to_a_limit_and_ends_with_a_worker_that_lasts() {
        let (mut position, began) = (Position::new(), Instant::now());
        let pauses: Vec<_> = (0..10).map(|_| position.vacate(None).as_secs_f64()).collect();
        assert_eq!(pauses, [0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
        assert!(!position.may_fork(began));

        assert_eq!((position.vacate(Some(STABLE_LIFE)), position.failed_boots()), (Duration::ZERO, 0));
        assert_eq!(position.vacate(Some(Duration::ZERO)), FIRST_PAUSE);
    }
}
