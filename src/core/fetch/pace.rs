//! Prefetch by time: how many jobs a capsule will start in the next few milliseconds.

use std::time::{Duration, Instant};

const SHORTEST_HORIZON: Duration = Duration::from_millis(15);
const LONGEST_HORIZON: Duration = Duration::from_millis(50);
const MOST_JOBS: f64 = 1500.0;
/// A spare job is expected to find a thread within this time.
const SPARE_HORIZON: Duration = Duration::from_millis(40);
/// Or a quarter of the running jobs, if that is more.
const MOST_SPARES: usize = 4;
/// A spare job waits here, though an idle peer could start it. A backlog that has lasted this long shows there is none.
const SPARES_AFTER: Duration = Duration::from_millis(500);

/// A job from a wait list keeps its slots while it is buffered. Only jobs this short, for which another process would
/// be no quicker, are fetched before a thread is free, and only a few.
const LONGEST_PREFETCHED_WITH_SLOTS: Duration = Duration::from_micros(250);
const MOST_PREFETCHED_WITH_SLOTS: usize = 128;

/// A count of finished jobs that fades over the horizon, so it settles at rate times horizon.
pub(super) struct Pace {
    finished: f64,
    counted: Instant,
    /// In seconds.
    horizon: f64,
    /// Of recent jobs; `None` before the first.
    usual_runtime: Option<Duration>,
    spares_from: Instant,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let horizon = SHORTEST_HORIZON.as_secs_f64();
        Self { finished: 0.0, counted: now, horizon, usual_runtime: None, spares_from: now + SPARES_AFTER }
    }

    /// A slow job counts for little, so that slow jobs ending together are not taken for a flood.
    pub fn count(&mut self, runtime: Duration, now: Instant) {
        self.finished = self.faded(now) + (self.horizon / runtime.as_secs_f64()).min(1.0);
        self.counted = now;
        self.usual_runtime = Some(self.usual_runtime.map_or(runtime, |usual| (usual * 7 + runtime) / 8));
    }

    /// How many jobs to take beyond the idle threads' needs, when jobs are too slow to earn a lookahead.
    /// Running a script costs Redis about as much as all that stock does for a job, so a few jobs share one.
    pub fn spare(&self, running: usize, now: Instant) -> usize {
        let Some(runtime) = self.usual_runtime.filter(|_| now >= self.spares_from) else { return 0 };
        ((SPARE_HORIZON.div_duration_f64(runtime) * running as f64) as usize).min(MOST_SPARES.max(running / 4))
    }

    /// The backlog has ended, or a job has waited in vain for a thread.
    pub fn hold_off_spares(&mut self, now: Instant) {
        self.spares_from = now + SPARES_AFTER;
    }

    /// A distant Redis needs a longer buffer to bridge a round trip.
    pub fn note_round_trip(&mut self, took: Duration) {
        let wanted = (took * 3).clamp(SHORTEST_HORIZON, LONGEST_HORIZON).as_secs_f64();
        self.horizon += (wanted - self.horizon) / 8.0;
    }

    pub fn lookahead(&self, now: Instant) -> usize {
        self.faded(now).min(MOST_JOBS) as usize
    }

    /// The same, for jobs from wait lists.
    pub fn lookahead_with_slots(&self, now: Instant) -> usize {
        let are_short = self.usual_runtime.is_some_and(|runtime| runtime < LONGEST_PREFETCHED_WITH_SLOTS);
        if are_short { self.lookahead(now).min(MOST_PREFETCHED_WITH_SLOTS) } else { 0 }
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

    #[test]
    fn a_lasting_backlog_earns_as_many_spares_as_threads_will_soon_be_free() {
        let (start, job) = (Instant::now(), Duration::from_millis(100));
        let (mut pace, later) = (Pace::new(start), start + SPARES_AFTER);
        assert_eq!(pace.spare(9, later), 0);
        pace.count(job, start);
        assert_eq!(pace.spare(9, start), 0);
        assert_eq!([0, 2, 9, 15, 200].map(|running| pace.spare(running, later)), [0, 0, 3, MOST_SPARES, 50]);
        pace.hold_off_spares(later);
        assert_eq!(pace.spare(9, later), 0);
    }
}
