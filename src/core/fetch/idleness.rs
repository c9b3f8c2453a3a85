//! How often to poll where Redis has no client tracking. Such a Redis is often billed by the command, so the polls
//! slow down for as long as they find nothing.

use std::time::{Duration, Instant};

const SHORTEST_POLL: Duration = Duration::from_millis(40);
const LONGEST_POLL: Duration = Duration::from_millis(500);
/// A job waits for at most this part of the time for which the worker had been idle.
const POLLS_PER_IDLE_TIME: u32 = 20;
const LONG: Duration = Duration::from_secs(4);

pub(super) struct Idleness {
    since: Instant,
}

impl Idleness {
    pub fn new(now: Instant) -> Self {
        Self { since: now }
    }

    pub fn note_work(&mut self, at: Instant) {
        self.since = self.since.max(at);
    }

    pub fn is_long(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.since) >= LONG
    }

    pub fn poll_interval(&self, now: Instant) -> Duration {
        (now.saturating_duration_since(self.since) / POLLS_PER_IDLE_TIME).clamp(SHORTEST_POLL, LONGEST_POLL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_slow_down_to_a_bound_and_work_speeds_them_up() {
        let start = Instant::now();
        let (mut idleness, at) = (Idleness::new(start), |second| start + Duration::from_secs(second));
        let look = |idleness: &Idleness, second| {
            (idleness.poll_interval(at(second)).as_millis(), idleness.is_long(at(second)))
        };
        assert_eq!(
            [0, 2, 4, 60].map(|second| look(&idleness, second)),
            [(40, false), (100, false), (200, true), (500, true)]
        );
        idleness.note_work(at(60));
        idleness.note_work(at(1));
        assert_eq!(look(&idleness, 60), (40, false));
    }
}
