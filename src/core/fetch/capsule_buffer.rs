//! One capsule's share of the fetcher: its buffer, and what it wants next. It does no I/O.

use std::time::{Duration, Instant};

use super::buffer::{self, Buffer, Buffered};
use super::idle_threads::IdleThreads;
use super::order::{QueueOrder, QueuePlan};
use super::pace::Pace;
use super::peers::{Allowance, Finding, GroupStep, Peers};
use super::reserve::{self, Reserve};
use super::size::{GvlLine, Size};
use crate::core::working_set::{Fetched, QueueId, TakeRequest, Ticket, WaitListQuotas};

const BUFFER_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_JOBS: usize = 500;
/// How many jobs a full buffer still takes from queues that have just got work.
const ARRIVALS: usize = 4;
/// A longer buffer is a flood's. It turns over within milliseconds, so returning it would gain nothing.
const MOST_RETURNED_FOR_ORDER: usize = 100;

/// What is known of one queue.
#[derive(Clone, Copy)]
pub(super) struct QueueState {
    /// False once the queue was seen empty, until Redis says that it changed.
    pub maybe_non_empty: bool,
    /// The last fetch left jobs in it.
    pub has_backlog: bool,
    /// It left very many.
    pub is_flooded: bool,
    pub paused: bool,
    /// Its key was not a list at the last fetch.
    pub unreadable: bool,
    /// At the last fetch, one of its wait lists had a job that waited only for a thread.
    pub has_ready_wait_list: bool,
    /// How many of its jobs are running here, and how many here have a grant.
    pub running: usize,
    pub granted: usize,
}

impl Default for QueueState {
    fn default() -> Self {
        Self {
            maybe_non_empty: true,
            has_backlog: false,
            is_flooded: false,
            paused: false,
            unreadable: false,
            has_ready_wait_list: false,
            running: 0,
            granted: 0,
        }
    }
}

/// What every capsule's plan depends on.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    /// Redis announces no pushes, so a queue that was empty may not be.
    pub polling: bool,
    /// Jobs that compute keep the GVL busy.
    pub saturated: bool,
    pub now: Instant,
}

pub(super) struct Fetch {
    pub request: TakeRequest,
    plan: QueuePlan,
    /// False for a few urgent jobs that are fetched beside a full buffer.
    is_refill: bool,
}

pub(super) struct CapsuleBuffer {
    pub buffer: Buffer,
    pub threads: IdleThreads,
    pub pace: Pace,
    pub wait_list_pace: Pace,
    pub peers: Peers,
    reserve: Reserve,
    order: QueueOrder,
    pub size: Size,
    pub gvl_line: Option<GvlLine>,
    pub running: usize,
    pub ended: u64,
    pub time_of_ended: Duration,
    /// Queues that a plugin wants left alone for now.
    pub avoided: Vec<QueueId>,
    /// Set while no queue is known to have work.
    pub empty: bool,
    /// Set when a queue has got work since the last fetch.
    pub has_arrivals: bool,
    /// The last fetch found a queue empty, so others that seem to have work may be too.
    came_short: bool,
    /// Threads take buffered jobs first, so a long buffer of a queue's own jobs would starve its wait lists. While one
    /// of those is ready, this stands in for the usual lookahead.
    wait_list_lookahead: Option<usize>,
}

impl CapsuleBuffer {
    pub fn new(order: QueueOrder, concurrency: usize, longest_backoff: Duration, now: Instant) -> Self {
        Self {
            buffer: Buffer::default(),
            threads: IdleThreads::new(now),
            pace: Pace::new(now),
            wait_list_pace: Pace::new(now),
            peers: Peers::new(longest_backoff, now),
            reserve: Reserve::new(now),
            order,
            size: Size::fixed(concurrency),
            gvl_line: None,
            running: 0,
            ended: 0,
            time_of_ended: Duration::ZERO,
            avoided: Vec::new(),
            empty: false,
            has_arrivals: false,
            came_short: true,
            wait_list_lookahead: None,
        }
    }

    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.order.queues()
    }

    pub fn serves(&self, queue: QueueId) -> bool {
        self.order.contains(queue)
    }

    /// The buffered job that the next free thread may have, with its position.
    pub fn next_job(&self, queues: &[QueueState], now: Instant) -> Option<(usize, &Ticket)> {
        if self.running >= self.size.most_running {
            return None;
        }
        let mut tickets = self.buffer.tickets().enumerate();
        match self.reserved_for(queues, now) {
            Some(urgent) => tickets.find(|(_, ticket)| urgent.contains(&ticket.queue)),
            None => tickets.next(),
        }
    }

    /// When to ask again, if the next job must not start now.
    pub fn put_off(&mut self, now: Instant) -> Option<Instant> {
        let line = self.gvl_line.as_mut().filter(|_| self.running > 1)?;
        line.put_off(self.size.longest_line, self.threads.last_start(), now)
    }

    /// When time alone next changes what the fetch thread should do for this capsule.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let resumes = Some(self.peers.resume_at).filter(|at| *at > now && self.may_want_jobs());
        [self.buffer.next_overdue().map(|(_, at)| at), resumes, self.peers.next_refresh()].into_iter().flatten().min()
    }

    /// A cheap test that is true whenever [`Self::plan_fetch`] would refill the buffer, once its peers allow.
    pub fn may_want_jobs(&self) -> bool {
        let wants = |lookahead| self.shortfall(lookahead) > 0;
        !self.empty
            && !self.peers.is_standing_by()
            && (wants(self.pace.ceiling()) || self.wait_list_lookahead.is_some_and(wants))
    }

    /// `takes_work` is false for a process that is quiet, or cannot hear of jobs.
    pub fn group_step(&self, takes_work: bool, conditions: Conditions) -> Option<GroupStep> {
        // A thread whose job has ended may still be in a death handler or an error handler.
        let has_free_thread = self.in_hand() < self.size.threads && (self.empty || self.free_threads() > 0);
        let is_available = takes_work && !conditions.saturated && has_free_thread;
        self.peers.group_step(is_available, self.size.threads, conditions.now)
    }

    /// The idle threads that may have a job.
    fn free_threads(&self) -> usize {
        let free = self.threads.idle().min(self.size.most_running.saturating_sub(self.running));
        if self.gvl_line.as_ref().is_some_and(GvlLine::has_put_off) { free.min(1) } else { free }
    }

    fn reserved_for(&self, queues: &[QueueState], now: Instant) -> Option<Vec<QueueId>> {
        self.reserve.kept_for(self.running, self.size.threads, &self.order, queues, now)
    }

    fn in_hand(&self) -> usize {
        self.running + self.buffer.len()
    }

    /// Refilling only once a third of the lookahead is gone keeps batches large.
    fn shortfall(&self, lookahead: usize) -> usize {
        let lookahead = if self.buffer.bytes() < BUFFER_BYTES { lookahead } else { 0 };
        let missing = (self.free_threads() + lookahead).saturating_sub(self.buffer.len());
        if missing > lookahead / 3 { missing } else { 0 }
    }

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

    /// In strict order, a queue that has turned out to have a backlog goes before all that is buffered from later ones.
    /// Those jobs must go back, or they would start while the backlog is being fetched.
    pub fn evict_overtaken(&mut self, from_queues: &[Fetched]) -> Vec<Ticket> {
        let with_backlog = from_queues.iter().filter(|from_queue| from_queue.left.count() > 0);
        let first = with_backlog.map(|from_queue| self.order.rank(from_queue.queue)).min();
        let is_overtaken = |ticket: &Ticket| first.is_some_and(|first| self.order.rank(ticket.queue) > first);
        if self.buffer.len() <= MOST_RETURNED_FOR_ORDER && self.buffer.last().is_some_and(is_overtaken) {
            self.buffer.evict(is_overtaken)
        } else {
            Vec::new()
        }
    }

    /// Buffers what a fetch has brought.
    pub fn take_in(&mut self, fetch: Fetch, from_queues: Vec<Fetched>, now: Instant) {
        if fetch.is_refill {
            let taken = from_queues.iter().map(|from_queue| from_queue.jobs.len()).sum();
            let left = from_queues.iter().map(|from_queue| from_queue.left.count()).sum();
            let is_short = taken < fetch.request.jobs;
            self.came_short = is_short && from_queues.iter().any(|from_queue| !from_queue.left.may_be_more());
            self.peers.note_fetch(Finding { taken, left, shared: fetch.request.half && is_short && left > 0 }, now);
        }
        if from_queues.iter().any(|from| !from.jobs.is_empty() && from.left.count() < reserve::FLOODED_FROM) {
            self.reserve.note_urgent_job(now);
        }
        // A queue with a backlog has had its turns in the draw. One without may have got its jobs only just now.
        let with_backlog = from_queues.iter().filter(|from_queue| from_queue.left.may_be_more() && fetch.is_refill);
        let with_backlog: Vec<_> = with_backlog.map(|from_queue| from_queue.queue).collect();
        let is_behind_others = self.buffer.len() > 0 && !self.order.is_strict();
        for (ticket, payload) in self.order.arrange(fetch.plan, from_queues) {
            let job = Buffered { ticket, payload, fetched: now };
            if is_behind_others && !with_backlog.contains(&ticket.queue) {
                self.buffer.push_by_weight(job, &self.order);
            } else {
                self.buffer.push(job, &self.order);
            }
        }
        if self.buffer.len() > 0 {
            self.threads.wake_next();
        }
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
    use super::*;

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
