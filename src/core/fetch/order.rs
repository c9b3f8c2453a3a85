//! A capsule's queue order, for a batch of jobs at a time.
//!
//! Stock shuffles its weighted list for each job and takes from the first queue that has work.
//! That picks among the queues with work in proportion to their weights, and so does this.

use std::collections::VecDeque;

use foldhash::HashMap;
use rand::Rng;
use rand::distr::{Distribution, weighted::WeightedIndex};

use crate::core::working_set::{Fetched, QueueId, Ticket};

pub(super) struct QueueOrder {
    strict: bool,
    /// Each queue once, in the app's order, with its weight.
    queues: Vec<(QueueId, u32)>,
    ranks: HashMap<QueueId, usize>,
    /// Turns that a queue with work did not get, because the byte budget ended the batch. They come first in the next
    /// one, or a queue of large payloads would get less than its share.
    owed: Vec<QueueId>,
}

/// How to spread one batch over the queues.
pub(super) struct QueuePlan {
    /// A quota of zero only looks whether the queue is empty.
    pub quotas: Vec<(QueueId, usize)>,
    /// The queue drawn for each job in turn; empty where the queues are taken in their order.
    turns: Vec<QueueId>,
}

impl QueueOrder {
    /// `listed` repeats each queue by its weight, as a capsule does.
    pub fn new(listed: impl IntoIterator<Item = QueueId>, strict: bool) -> Self {
        let (mut queues, mut ranks) = (Vec::new(), HashMap::default());
        for queue in listed {
            let rank = *ranks.entry(queue).or_insert_with(|| {
                queues.push((queue, 0));
                queues.len() - 1
            });
            queues[rank].1 += 1;
        }
        Self { strict: strict || queues.len() == 1, queues, ranks, owed: Vec::new() }
    }

    pub fn is_strict(&self) -> bool {
        self.strict
    }

    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.queues.iter().map(|(queue, _)| *queue)
    }

    pub fn contains(&self, queue: QueueId) -> bool {
        self.ranks.contains_key(&queue)
    }

    /// Lower runs first. Only strict order tells queues apart.
    pub fn rank(&self, queue: QueueId) -> usize {
        if self.strict { self.ranks.get(&queue).copied().unwrap_or(0) } else { 0 }
    }

    /// Whether stock could take a job from `queue` while `other` has work.
    pub fn may_overtake(&self, queue: QueueId, other: QueueId) -> bool {
        !self.strict || self.rank(queue) < self.rank(other)
    }

    /// Draws one of two queues by their weights, and says whether it is the first.
    pub fn draws_first(&self, first: QueueId, second: QueueId, rng: &mut impl Rng) -> bool {
        let [first, second] =
            [first, second].map(|queue| self.ranks.get(&queue).map_or(1, |rank| self.queues[*rank].1));
        rng.random_ratio(first, first + second)
    }

    /// Asks each of the chosen queues for up to `jobs`, in their order. `None` if there is none.
    pub fn all_of(&self, is_chosen: impl Fn(QueueId) -> bool, jobs: usize) -> Option<QueuePlan> {
        let quotas: Vec<_> = self.queues().filter(|queue| is_chosen(*queue)).map(|queue| (queue, jobs)).collect();
        (!quotas.is_empty()).then_some(QueuePlan { quotas, turns: Vec::new() })
    }

    /// Spreads `jobs` over the queues that may have work. It names no more queues than it takes jobs, so that a fetch
    /// costs Redis the same with any number of them, beside those that are to be looked at.
    pub fn draw(
        &self,
        jobs: usize,
        may_have_work: impl Fn(QueueId) -> bool,
        is_looked_at: impl Fn(QueueId) -> bool,
        rng: &mut impl Rng,
    ) -> QueuePlan {
        if self.strict {
            let mut with_work = 0;
            let is_asked = |queue: &QueueId| {
                with_work += usize::from(may_have_work(*queue));
                is_looked_at(*queue) || (may_have_work(*queue) && with_work <= jobs)
            };
            return QueuePlan {
                quotas: self.queues().filter(is_asked).map(|queue| (queue, jobs)).collect(),
                turns: Vec::new(),
            };
        }

        let with_work: Vec<_> = self.queues.iter().filter(|(queue, _)| may_have_work(*queue)).collect();
        let weights = WeightedIndex::new(with_work.iter().map(|(_, weight)| *weight));
        let mut turns: Vec<_> = self.owed.iter().copied().filter(|queue| may_have_work(*queue)).take(jobs).collect();
        if let Ok(weights) = weights {
            turns.extend(weights.sample_iter(&mut *rng).take(jobs - turns.len()).map(|index| with_work[index].0));
        }
        // In the order of their first turns, since the byte budget may end the batch early.
        let (mut quotas, mut positions) = (Vec::new(), HashMap::default());
        let looks = self.queues().filter(|queue| is_looked_at(*queue)).map(|queue| (queue, 0));
        for (queue, count) in turns.iter().map(|queue| (*queue, 1)).chain(looks) {
            let position = *positions.entry(queue).or_insert_with(|| {
                quotas.push((queue, 0));
                quotas.len() - 1
            });
            quotas[position].1 += count;
        }
        QueuePlan { quotas, turns }
    }

    /// Puts what each queue gave into the order that was drawn.
    pub fn arrange(&mut self, plan: QueuePlan, from_queues: Vec<Fetched>) -> Vec<(Ticket, Vec<u8>)> {
        if plan.turns.is_empty() {
            return from_queues.into_iter().flat_map(|from_queue| from_queue.jobs).collect();
        }
        let by_queue =
            from_queues.into_iter().map(|Fetched { queue, left, jobs, .. }| (queue, (VecDeque::from(jobs), left)));
        let mut by_queue: HashMap<_, _> = by_queue.collect();
        self.owed.drain(..self.owed.len().min(plan.turns.len()));
        let mut arranged = Vec::with_capacity(plan.turns.len());
        for queue in plan.turns {
            let Some((jobs, left)) = by_queue.get_mut(&queue) else { continue };
            match jobs.pop_front() {
                Some(job) => arranged.push(job),
                None if left.may_be_more() => self.owed.push(queue),
                None => {}
            }
        }
        arranged
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;
    use crate::core::working_set::Left;

    /// Empties the queues batch by batch, as the take script would. A job is (queue, position).
    /// The first queue's jobs are so large that a batch ends after `large_jobs` of them.
    fn drain(
        mut order: QueueOrder,
        sizes: &[usize],
        batch: usize,
        large_jobs: usize,
        seed: u64,
    ) -> Vec<(QueueId, usize)> {
        let (mut rng, mut taken, mut ran) = (StdRng::seed_from_u64(seed), vec![0; sizes.len()], Vec::new());
        while taken != sizes {
            let plan = order.draw(batch, |queue| taken[queue] < sizes[queue], |_| false, &mut rng);
            let mut room = batch;
            let from_queues = plan.quotas.iter().map(|&(queue, quota)| {
                let count =
                    quota.min(room).min(sizes[queue] - taken[queue]).min(if queue == 0 { large_jobs } else { batch });
                room = if queue == 0 && count == large_jobs { 0 } else { room - count };
                let tokens = taken[queue] as u64..(taken[queue] + count) as u64;
                taken[queue] += count;
                let jobs = tokens.map(|token| (Ticket { token, strikes: 0, queue }, Vec::new())).collect();
                Fetched { queue, left: Left::Jobs(sizes[queue] - taken[queue]), jobs, wait_lists: None }
            });
            let from_queues = from_queues.collect();
            ran.extend(
                order.arrange(plan, from_queues).iter().map(|(ticket, _)| (ticket.queue, ticket.token as usize)),
            );
        }
        ran
    }

    fn weighted(weights: &[usize]) -> QueueOrder {
        QueueOrder::new(weights.iter().enumerate().flat_map(|(queue, weight)| vec![queue; *weight]), false)
    }

    fn all_jobs(sizes: &[usize]) -> Vec<(QueueId, usize)> {
        sizes.iter().enumerate().flat_map(|(queue, size)| (0..*size).map(move |job| (queue, job))).collect()
    }

    #[test]
    fn a_queue_of_large_payloads_gets_its_share() {
        let ran = drain(weighted(&[1, 9]), &[1000, 10_000], 100, 4, 1);
        let share = ran[..5000].iter().filter(|(queue, _)| *queue == 0).count();
        assert!((440..560).contains(&share), "{share}");
    }

    #[test]
    fn a_fetch_names_no_more_queues_than_it_takes_jobs() {
        for strict in [true, false] {
            let plan = QueueOrder::new(0..400, strict).draw(3, |_| true, |_| false, &mut StdRng::seed_from_u64(1));
            assert_eq!(plan.quotas.len(), 3);
        }
    }

    proptest! {
        #![proptest_config(crate::core::runtime::seeded_cases())]

        #[test]
        fn strict_order_empties_each_queue_in_turn(sizes in prop::collection::vec(0..30usize, 1..6), batch in 1..40usize) {
            prop_assert_eq!(drain(QueueOrder::new(0..sizes.len(), true), &sizes, batch, usize::MAX, 0), all_jobs(&sizes));
        }

        #[test]
        fn weighted_order_runs_each_job_once_and_each_queue_in_order(
            queues in prop::collection::vec((1..9usize, 0..30usize), 1..6), batch in 1..40usize, seed: u64,
        ) {
            let (weights, sizes): (Vec<_>, Vec<_>) = queues.into_iter().unzip();
            let mut ran = drain(weighted(&weights), &sizes, batch, 3, seed);
            ran.sort_by_key(|(queue, _)| *queue);
            prop_assert_eq!(ran, all_jobs(&sizes));
        }

        #[test]
        fn shares_follow_the_weights_at_any_batch_size(
            weights in prop::collection::vec(1..21usize, 2..4), batch in 1..500usize, seed: u64,
        ) {
            let ran = drain(weighted(&weights), &vec![1000; weights.len()], batch, usize::MAX, seed);
            for (queue, weight) in weights.iter().enumerate() {
                let share = ran[..1000].iter().filter(|(from, _)| *from == queue).count();
                prop_assert!(share.abs_diff(1000 * weight / weights.iter().sum::<usize>()) < 70);
            }
        }
    }
}
