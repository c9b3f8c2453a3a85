//! A capsule's queue order, for a batch of jobs at a time.
//!
//! QueueState shuffles its weighted list for each job and takes from the first queue that has work.
//! That picks among the queues with work in proportion to their weights, and so does this.

use std::collections::{HashMap, VecDeque};

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::working_set::QueueId;

pub(super) struct Order {
    strict: bool,
    /// Each queue once, in the app's order, with its weight.
    queues: Vec<(QueueId, u32)>,
    ranks: foldhash::HashMap<QueueId, usize>,
}

/// How to spread one batch over the queues.
pub(super) struct QueuePlan {
    pub quotas: Vec<(QueueId, usize)>,
    /// The queue drawn for each job in turn; empty in strict order.
    turns: Vec<QueueId>,
}

impl Order {
    /// `listed` repeats each queue by its weight, as a capsule does.
    pub fn new(listed: impl IntoIterator<Item = QueueId>, strict: bool) -> Self {
        let (mut queues, mut ranks) = (Vec::new(), foldhash::HashMap::default());
        for queue in listed {
            let rank = *ranks.entry(queue).or_insert_with(|| {
                queues.push((queue, 0));
                queues.len() - 1
            });
            queues[rank].1 += 1;
        }
        Self { strict, queues, ranks }
    }

    pub fn queues(&self) -> impl ExactSizeIterator<Item = QueueId> {
        self.queues.iter().map(|(queue, _)| *queue)
    }

    /// Lower runs first. Only strict order tells queues apart.
    pub fn rank(&self, queue: QueueId) -> usize {
        if self.strict { self.ranks.get(&queue).copied().unwrap_or(0) } else { 0 }
    }

    /// Spreads `jobs` over the `maybe_non_empty` queues; the other `offered` ones are only looked at.
    pub fn draw(
        &self,
        jobs: usize,
        offered: impl Fn(QueueId) -> bool,
        maybe_non_empty: impl Fn(QueueId) -> bool,
        rng: &mut impl Rng,
    ) -> QueuePlan {
        let offered: Vec<_> = self.queues.iter().copied().filter(|(queue, _)| offered(*queue)).collect();
        if self.strict {
            return QueuePlan { quotas: offered.iter().map(|(queue, _)| (*queue, jobs)).collect(), turns: Vec::new() };
        }
        let maybe_non_empty: Vec<_> = offered.iter().copied().filter(|(queue, _)| maybe_non_empty(*queue)).collect();
        let drawn = (0..jobs).filter_map(|_| maybe_non_empty.choose_weighted(rng, |(_, weight)| *weight).ok());
        let turns: Vec<_> = drawn.map(|(queue, _)| *queue).collect();
        let quota = |queue| turns.iter().filter(|turn| **turn == queue).count();
        let mut quotas: Vec<_> = offered.iter().map(|(queue, _)| (*queue, quota(*queue))).collect();
        // If the byte budget ends the batch early, it must not always be the same queues that go without.
        quotas.sort_by_cached_key(|(queue, _)| turns.iter().position(|turn| turn == queue));
        QueuePlan { quotas, turns }
    }
}

impl QueuePlan {
    /// Puts what each queue gave into the order that was drawn.
    pub fn arrange<T>(&self, fetched: impl Iterator<Item = (QueueId, Vec<T>)>) -> Vec<T> {
        if self.turns.is_empty() {
            return fetched.flat_map(|(_, jobs)| jobs).collect();
        }
        let mut fetched: HashMap<_, VecDeque<T>> = fetched.map(|(queue, jobs)| (queue, jobs.into())).collect();
        self.turns.iter().filter_map(|queue| fetched.get_mut(queue)?.pop_front()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    /// Empties the queues batch by batch, as the take script would. A job is (queue, position).
    fn drain(order: &Order, sizes: &[usize], batch: usize, seed: u64) -> Vec<(QueueId, usize)> {
        let (mut rng, mut taken, mut ran) = (StdRng::seed_from_u64(seed), vec![0; sizes.len()], Vec::new());
        while taken != sizes {
            let draw = order.draw(batch, |_| true, |queue| taken[queue] < sizes[queue], &mut rng);
            let mut room = batch;
            let fetched = draw.quotas.iter().map(|&(queue, quota)| {
                let count = quota.min(room).min(sizes[queue] - taken[queue]);
                (room, taken[queue]) = (room - count, taken[queue] + count);
                (queue, (taken[queue] - count..taken[queue]).map(|position| (queue, position)).collect())
            });
            ran.extend(draw.arrange(fetched));
        }
        ran
    }

    fn weighted(weights: &[usize]) -> Order {
        Order::new(weights.iter().enumerate().flat_map(|(queue, weight)| vec![queue; *weight]), false)
    }

    fn all_jobs(sizes: &[usize]) -> Vec<(QueueId, usize)> {
        sizes.iter().enumerate().flat_map(|(queue, size)| (0..*size).map(move |job| (queue, job))).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn strict_order_empties_each_queue_in_turn(sizes in prop::collection::vec(0..30usize, 1..6), batch in 1..40usize) {
            prop_assert_eq!(drain(&Order::new(0..sizes.len(), true), &sizes, batch, 0), all_jobs(&sizes));
        }

        #[test]
        fn weighted_order_runs_each_job_once_and_each_queue_in_order(
            queues in prop::collection::vec((1..9usize, 0..30usize), 1..6), batch in 1..40usize, seed: u64,
        ) {
            let (weights, sizes): (Vec<_>, Vec<_>) = queues.into_iter().unzip();
            let mut ran = drain(&weighted(&weights), &sizes, batch, seed);
            ran.sort_by_key(|(queue, _)| *queue);
            prop_assert_eq!(ran, all_jobs(&sizes));
        }

        #[test]
        fn shares_follow_the_weights_at_any_batch_size(
            weights in prop::collection::vec(1..21usize, 2..4), batch in 1..500usize, seed: u64,
        ) {
            let ran = drain(&weighted(&weights), &vec![1000; weights.len()], batch, seed);
            for (queue, weight) in weights.iter().enumerate() {
                let share = ran[..1000].iter().filter(|(from, _)| *from == queue).count();
                prop_assert!(share.abs_diff(1000 * weight / weights.iter().sum::<usize>()) < 70);
            }
        }
    }
}
