//! Prefetch by time: how many jobs a capsule will start in the next few milliseconds.

use std::time::{Duration, Instant};

const SHORTEST_HORIZON: Duration = Duration::from_millis(15);
const LONGEST_HORIZON: Duration = Duration::from_millis(50);
const MOST_JOBS: f64 = 1500.0;

/// A count of finished jobs that fades over the horizon, so it settles at rate times horizon.
pub(super) struct Pace {
    finished: f64,
    counted: Instant,
    /// In seconds.
    horizon: f64,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { finished: 0.0, counted: now, horizon: SHORTEST_HORIZON.as_secs_f64() }
    }

    /// A slow job counts for little, so that slow jobs ending together are not taken for a flood.
    pub fn count(&mut self, runtime: Duration, now: Instant) {
        self.finished = self.faded(now) + (self.horizon / runtime.as_secs_f64()).min(1.0);
        self.counted = now;
    }

    /// A distant Redis needs a longer buffer to bridge a round trip.
    pub fn note_round_trip(&mut self, took: Duration) {
        let wanted = (took * 3).clamp(SHORTEST_HORIZON, LONGEST_HORIZON).as_secs_f64();
        self.horizon += (wanted - self.horizon) / 8.0;
    }

    pub fn lookahead(&self, now: Instant) -> usize {
        self.faded(now).min(MOST_JOBS) as usize
    }

    /// Never less than [`Self::lookahead`], and free to compute.
    pub fn ceiling(&self) -> usize {
        self.finished.min(MOST_JOBS) as usize
    }

    fn faded(&self, now: Instant) -> f64 {
        self.finished * (-now.saturating_duration_since(self.counted).as_secs_f64() / self.horizon).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_one_horizon_of_a_flood_and_forgets_it() {
        let (mut now, job) = (Instant::now(), Duration::from_micros(100));
        let mut pace = Pace::new(now);
        for _ in 0..5000 {
            now += job;
            pace.count(job, now);
        }
        assert_eq!(pace.lookahead(now), 150);
        assert_eq!(pace.lookahead(now + Duration::from_millis(100)), 0);
    }

    #[test]
    fn slow_jobs_that_end_together_earn_no_prefetch() {
        let now = Instant::now();
        let mut pace = Pace::new(now);
        (0..25).for_each(|_| pace.count(Duration::from_secs(1), now));
        assert_eq!(pace.lookahead(now), 0);
    }
}
