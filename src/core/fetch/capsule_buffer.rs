//! One capsule's share of the fetcher: the jobs that it has fetched, and which a thread may start. It does no I/O.

mod plan;

use std::time::{Duration, Instant};

use super::buffer::{Buffer, Buffered};
use super::idle_threads::IdleThreads;
use super::order::QueueOrder;
use super::pace::Pace;
use super::peers::{Finding, GroupStep, Peers};
use super::queue_state::QueueState;
use super::reserve::{self, Reserve};
use super::size::{GvlLine, Size};
use crate::core::working_set::{Fetched, QueueId, Ticket};
pub(super) use plan::{Conditions, Fetch};

const BUFFER_BYTES: usize = 4 << 20;
/// A longer buffer is a flood's. It turns over within milliseconds, so returning it would gain nothing.
const MOST_RETURNED_FOR_ORDER: usize = 100;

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
