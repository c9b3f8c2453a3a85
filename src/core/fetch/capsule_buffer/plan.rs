//! Chooses how many jobs a capsule asks for, and from which queues. It does no I/O.

use std::time::Instant;

use super::{BUFFER_BYTES, CapsuleBuffer};
use crate::core::fetch::buffer;
use crate::core::fetch::order::QueuePlan;
use crate::core::fetch::peers::Allowance;
use crate::core::fetch::queue_state::QueueState;
use crate::core::working_set::{QueueId, TakeRequest, WaitListQuotas};

const BATCH_BYTES: usize = 1 << 20;
const BATCH_JOBS: usize = 500;
/// How many jobs a full buffer still takes from queues that have just got work.
const ARRIVALS: usize = 4;

/// What every capsule's plan depends on.
#[derive(Clone, Copy)]
pub(in crate::core::fetch) struct Conditions {
    /// Redis announces no pushes, so a queue that was empty may not be.
    pub polling: bool,
    /// Jobs that compute keep the GVL busy.
    pub saturated: bool,
    pub now: Instant,
}

pub(in crate::core::fetch) struct Fetch {
    pub request: TakeRequest,
    pub(super) plan: QueuePlan,
    /// False for a few urgent jobs that are fetched beside a full buffer.
    pub(super) is_refill: bool,
}

impl CapsuleBuffer {
    /// Plans a fetch, if the capsule wants jobs and a queue may have some. It is for the reserved thread, for a buffer
    /// that is short of jobs or, beside a full one, for the queues that have just got work.
    pub fn plan_fetch(&mut self, first_token: u64, queues: &[QueueState], conditions: Conditions) -> Option<Fetch> {
        let now = conditions.now;
        if conditions.saturated {
            self.peers.note_saturation(now);
        }
        if self.empty || self.peers.is_standing_by() || self.peers.resume_at > now {
            return None;
        }
        let has_arrivals = std::mem::take(&mut self.has_arrivals);
        let lookahead = self.update_lookahead(queues, now);

        if let Some(plan) = self.plan_for_reserved_thread(queues, now) {
            Some(Fetch::new(first_token, 1, plan))
        } else if self.shortfall(lookahead) > 0 {
            let Allowance { jobs, half } = self.allowance(lookahead, queues, conditions)?;
            let mut fetch = Fetch::new(first_token, jobs, self.draw(jobs, queues, conditions.polling));
            (fetch.is_refill, fetch.request.half) = (true, half);
            Some(fetch)
        } else if has_arrivals {
            Some(Fetch::new(first_token, ARRIVALS, self.plan_for_arrivals(queues, now)?))
        } else {
            None
        }
    }

    fn is_open(&self, queue: QueueId, queues: &[QueueState]) -> bool {
        !queues[queue].paused && !self.avoided.contains(&queue)
    }

    fn may_have_work(&self, queue: QueueId, queues: &[QueueState]) -> bool {
        queues[queue].maybe_non_empty && self.is_open(queue, queues)
    }

    /// How many jobs to buffer beyond one for each idle thread.
    fn update_lookahead(&mut self, queues: &[QueueState], now: Instant) -> usize {
        let is_ready = self.queues().any(|queue| queues[queue].has_ready_wait_list && self.is_open(queue, queues));
        self.wait_list_lookahead = is_ready.then(|| self.wait_list_pace.lookahead_with_slots(now));
        let lookahead = self.wait_list_lookahead.unwrap_or_else(|| self.pace.lookahead(now));
        self.reserve.note_lookahead(lookahead, now);
        lookahead
    }

    /// How many jobs a refill takes. `None` if no queue has any, or the peers are to have them first.
    fn allowance(&mut self, lookahead: usize, queues: &[QueueState], conditions: Conditions) -> Option<Allowance> {
        let Conditions { saturated, now, .. } = conditions;
        self.empty = !self.order.queues().any(|queue| self.may_have_work(queue, queues));
        if self.empty {
            self.pace.hold_off_spares(now);
            return None;
        }
        let fitting = (BATCH_BYTES / self.buffer.usual_bytes().max(1)).clamp(1, BATCH_JOBS);
        let wanted = self.shortfall(lookahead).min(fitting);
        let takes_spares = !saturated && self.wait_list_lookahead.is_none();
        let spares = if takes_spares { self.pace.spare(self.running, now) } else { 0 };
        // Only a flood earns a lookahead, and it has enough jobs for every process. Many threads of slow jobs earn one
        // too, but so small that it alone would cost a round trip for each job.
        if lookahead > 0 {
            return Some(Allowance { jobs: (wanted + spares.saturating_sub(lookahead)).min(fitting), half: false });
        }
        let Allowance { jobs, half } = self.peers.allowance(self.in_hand(), saturated, now);
        (jobs > 0).then_some(Allowance { jobs: jobs.min(wanted + spares).min(fitting), half })
    }

    /// Spreads a refill over the queues. It also looks into those whose state is in doubt.
    fn draw(&self, jobs: usize, queues: &[QueueState], polling: bool) -> QueuePlan {
        let may_have_work = |queue| self.may_have_work(queue, queues);
        let is_polled = |queue| polling && self.is_open(queue, queues) && !queues[queue].unreadable;
        let is_in_doubt = |queue| (self.came_short && may_have_work(queue)) || is_polled(queue);
        self.order.draw(jobs, may_have_work, is_in_doubt, &mut rand::rng())
    }

    /// Stock has no buffer, so there a new job in an earlier or heavier queue would not wait behind the buffered ones.
    fn plan_for_arrivals(&self, queues: &[QueueState], now: Instant) -> Option<QueuePlan> {
        // While no thread comes free, buffered jobs go back to their queues, where they look like new ones.
        let is_draining = now < self.threads.last_start() + buffer::LONGEST_WAIT;
        let last = self.buffer.last().filter(|_| is_draining && self.buffer.bytes() < BUFFER_BYTES)?.queue;
        let is_new = |queue| self.may_have_work(queue, queues) && !queues[queue].has_backlog;
        self.order.all_of(|queue| is_new(queue) && self.order.may_overtake(queue, last), ARRIVALS)
    }

    fn plan_for_reserved_thread(&self, queues: &[QueueState], now: Instant) -> Option<QueuePlan> {
        let urgent = self.reserved_for(queues, now)?;
        let is_asked = |queue| urgent.contains(&queue) && self.may_have_work(queue, queues);
        self.order.all_of(is_asked, 1).filter(|_| self.next_job(queues, now).is_none())
    }

    /// Where a queue has jobs both in wait lists and of its own, each kind gets half of the threads that serve it.
    pub fn wait_list_quotas(&self, quotas: &[(QueueId, usize)], queues: &[QueueState], now: Instant) -> WaitListQuotas {
        let wanted = self.free_threads() + self.wait_list_pace.lookahead_with_slots(now);
        // The buffered jobs of a flood are of no use to the thread that is kept from it.
        let kept_for = self.reserved_for(queues, now);
        let is_for_reserved_thread = kept_for
            .is_some_and(|urgent| quotas.iter().all(|(queue, _)| urgent.contains(queue)))
            && self.next_job(queues, now).is_none();
        let jobs = wanted.saturating_sub(self.buffer.len()).max(usize::from(is_for_reserved_thread));
        let first = quotas.iter().map(|&(queue, quota)| {
            let (QueueState { running, granted, .. }, odd_one) = (queues[queue], usize::from(rand::random::<bool>()));
            ((running + quota + odd_one) / 2).saturating_sub(granted)
        });
        WaitListQuotas { jobs, first: first.collect() }
    }
}

impl Fetch {
    fn new(first_token: u64, jobs: usize, plan: QueuePlan) -> Self {
        let quotas = plan.quotas.clone();
        let request = TakeRequest { first_token, jobs, bytes: BATCH_BYTES, half: false, quotas, wait_lists: None };
        Self { request, plan, is_refill: false }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::core::fetch::buffer::Buffered;
    use crate::core::fetch::order::QueueOrder;
    use crate::core::working_set::Ticket;

    /// What a capsule with two strict queues and these buffered jobs asks for: the quotas, and whether it is a refill.
    fn planned(idle: usize, buffered: &[QueueId], queues: [QueueState; 2]) -> Option<(Vec<(QueueId, usize)>, bool)> {
        let now = Instant::now();
        let mut capsule = CapsuleBuffer::new(QueueOrder::new([0, 1], true), 5, Duration::ZERO, now);
        (0..idle).for_each(|_| capsule.threads.join_idle(&Default::default()));
        for &queue in buffered {
            let job = Buffered { ticket: Ticket { token: 1, strikes: 0, queue }, payload: Vec::new(), fetched: now };
            capsule.buffer.push(job, &capsule.order);
        }
        capsule.has_arrivals = true;
        let fetch = capsule.plan_fetch(2, &queues, Conditions { polling: false, saturated: false, now })?;
        Some((fetch.request.quotas, fetch.is_refill))
    }

    #[test]
    fn a_short_buffer_is_refilled_and_a_full_one_takes_only_new_jobs_that_overtake_it() {
        let open = QueueState::default();
        let (paused, backlog) = (QueueState { paused: true, ..open }, QueueState { has_backlog: true, ..open });
        assert_eq!(planned(3, &[1], [open, open]), Some((vec![(0, 2), (1, 2)], true)));
        assert_eq!(planned(3, &[], [paused, open]), Some((vec![(1, 3)], true)));
        assert_eq!(planned(3, &[], [paused, paused]), None);
        assert_eq!(planned(1, &[1], [open, open]), Some((vec![(0, ARRIVALS)], false)));
        assert_eq!(planned(1, &[1], [backlog, open]), None);
        assert_eq!(planned(1, &[0], [open, open]), None);
    }
}
