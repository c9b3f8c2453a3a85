//! Keeps a capsule's last free thread from a flood.
//!
//! A flood runs so fast here that the few slow jobs in it soon have every thread. Stock is slower, so some of its
//! threads stay free, and one of those starts an urgent job at once. The reserved thread does that here.

use std::time::{Duration, Instant};

use super::order::QueueOrder;
use super::queue_state::QueueState;
use crate::core::working_set::QueueId;

/// A queue with this many jobs left is flooded.
pub(super) const FLOODED_FROM: usize = 500;
/// A reserved thread runs none of the flood. From this pace on, nine threads here still outrun ten on stock.
const FLOOD_LOOKAHEAD: usize = 100;
/// The pace drops to nothing while slow jobs have every thread, though the flood is not over. So it counts this long.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(2);
const FEWEST_THREADS: usize = 8;
/// In a capsule with fewer threads, one is a large share. There it is reserved only once an urgent job has come.
const THREADS_TO_SPARE_ONE: usize = 32;
const URGENT_JOB_REMEMBERED: Duration = Duration::from_secs(10);

pub(super) struct Reserve {
    flood_until: Instant,
    urgent_until: Instant,
}

impl Reserve {
    pub fn new(now: Instant) -> Self {
        Self { flood_until: now, urgent_until: now }
    }

    pub fn note_lookahead(&mut self, lookahead: usize, now: Instant) {
        if lookahead >= FLOOD_LOOKAHEAD {
            self.flood_until = now + LONGEST_STANDSTILL;
        }
    }

    /// A queue that is not flooded has given a job.
    pub fn note_urgent_job(&mut self, now: Instant) {
        self.urgent_until = now + URGENT_JOB_REMEMBERED;
    }

    /// The queues that may have the next thread, or `None` if all may.
    pub fn kept_for(
        &self,
        running: usize,
        threads: usize,
        order: &QueueOrder,
        queues: &[QueueState],
        now: Instant,
    ) -> Option<Vec<QueueId>> {
        let is_worth_it = threads >= THREADS_TO_SPARE_ONE || (threads >= FEWEST_THREADS && now < self.urgent_until);
        if running + 1 != threads || now >= self.flood_until || !is_worth_it {
            return None;
        }
        let is_flooded = |queue: &QueueId| queues[*queue].is_flooded && !queues[*queue].paused;
        let flooded = order.queues().find(is_flooded)?;
        let urgent = order.queues().filter(|queue| !is_flooded(queue) && order.may_overtake(*queue, flooded));
        Some(Vec::from_iter(urgent)).filter(|urgent| !urgent.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three queues, of which one is flooded.
    fn kept_for(
        (reserve, threads): &(Reserve, usize),
        running: usize,
        strict: bool,
        flooded: QueueId,
        now: Instant,
    ) -> Option<Vec<usize>> {
        let queues = [0, 1, 2].map(|queue| QueueState { is_flooded: queue == flooded, ..QueueState::default() });
        reserve.kept_for(running, *threads, &QueueOrder::new(0..3, strict), &queues, now)
    }

    fn in_a_flood(threads: usize, now: Instant) -> (Reserve, usize) {
        let mut reserve = Reserve::new(now);
        reserve.note_lookahead(FLOOD_LOOKAHEAD, now);
        (reserve, threads)
    }

    #[test]
    fn the_last_thread_is_kept_only_for_queues_that_may_overtake_the_flood() {
        let now = Instant::now();
        let reserve = in_a_flood(50, now);
        assert_eq!(kept_for(&reserve, 49, false, 1, now), Some(vec![0, 2]));
        assert_eq!(kept_for(&reserve, 49, true, 1, now), Some(vec![0]));
        assert_eq!(kept_for(&reserve, 49, true, 0, now), None);
        assert_eq!(kept_for(&reserve, 48, false, 1, now), None);
        assert_eq!(kept_for(&reserve, 49, false, 1, now + LONGEST_STANDSTILL), None);
    }

    #[test]
    fn a_small_capsule_keeps_one_only_after_an_urgent_job_and_a_tiny_one_never() {
        let now = Instant::now();
        let (mut small, mut tiny) = (in_a_flood(10, now), in_a_flood(5, now));
        assert_eq!(kept_for(&small, 9, true, 1, now), None);
        [&mut small, &mut tiny].into_iter().for_each(|(reserve, _)| reserve.note_urgent_job(now));
        assert_eq!([kept_for(&small, 9, true, 1, now), kept_for(&tiny, 4, true, 1, now)], [Some(vec![0]), None]);
    }
}
