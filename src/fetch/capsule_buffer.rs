//! One capsule's share of the fetcher: its buffer, and what it wants next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::idle_threads::IdleThreads;
use super::order::{Order, QueuePlan};
use super::pace::Pace;
use crate::runtime::clock;
use crate::working_set::{Fetched, Left, QueueId, Request, Ticket};

/// A job that has waited this long goes back, where an idle process can have it.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_JOBS: usize = 500;
/// With this few queues, asking all of them costs little and keeps the order exact.
const FEW_QUEUES: usize = 8;
const SHORTEST_BACKOFF: Duration = Duration::from_millis(2);

/// What is known of one queue.
#[derive(Clone, Copy)]
pub(super) struct QueueState {
    /// False once the queue was seen empty, until Redis says that it changed.
    pub maybe_non_empty: bool,
    pub paused: bool,
    /// Its key was not a list at the last fetch.
    pub unreadable: bool,
}

impl Default for QueueState {
    fn default() -> Self {
        Self { maybe_non_empty: true, paused: false, unreadable: false }
    }
}

pub(super) struct Buffered {
    pub ticket: Ticket,
    pub payload: Vec<u8>,
    pub fetched: Instant,
}

pub(super) struct CapsuleBuffer {
    pub threads: IdleThreads,
    pub pace: Pace,
    order: Order,
    buffer: VecDeque<Buffered>,
    bytes: usize,
    /// The size of recent payloads.
    usual_bytes: usize,
    /// Queues that a plugin wants left alone for now.
    pub avoided: Vec<QueueId>,
    /// Set while no queue is known to have work.
    pub empty: bool,
    backoff: Duration,
    longest_backoff: Duration,
    pub backoff_ends: Instant,
}

impl CapsuleBuffer {
    pub fn new(order: Order, longest_backoff: Duration, now: Instant) -> Self {
        Self {
            threads: IdleThreads::new(now),
            pace: Pace::new(now),
            order,
            buffer: VecDeque::new(),
            bytes: 0,
            usual_bytes: 0,
            avoided: Vec::new(),
            empty: false,
            backoff: Duration::ZERO,
            longest_backoff,
            backoff_ends: now,
        }
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub fn head(&self) -> Option<&Ticket> {
        self.buffer.front().map(|job| &job.ticket)
    }

    pub fn pop(&mut self) -> Option<Buffered> {
        let job = self.buffer.pop_front()?;
        self.bytes -= job.payload.len();
        Some(job)
    }

    /// In strict order, an urgent job goes ahead of those already buffered.
    pub fn push(&mut self, job: Buffered) {
        let rank = self.order.rank(job.ticket.queue);
        let behind = self.buffer.iter().rev().take_while(|other| self.order.rank(other.ticket.queue) > rank).count();
        self.bytes += job.payload.len();
        self.usual_bytes = (self.usual_bytes * 3 + job.payload.len()) / 4;
        self.buffer.insert(self.buffer.len() - behind, job);
    }

    pub fn evict(&mut self, unwanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let (evicted, kept): (VecDeque<_>, _) = self.buffer.drain(..).partition(|job| unwanted(&job.ticket));
        self.buffer = kept;
        self.bytes -= evicted.iter().map(|job| job.payload.len()).sum::<usize>();
        evicted.iter().map(|job| job.ticket).collect()
    }

    /// The job that has waited too long, and the younger ones of its queue, which would otherwise overtake it.
    pub fn evict_overdue(&mut self, now: Instant) -> Vec<Ticket> {
        let overdue = self.oldest().filter(|job| now - job.fetched >= LONGEST_WAIT).map(|job| job.ticket.queue);
        overdue.map_or_else(Vec::new, |queue| self.evict(|ticket| ticket.queue == queue))
    }

    /// When time alone next changes what the fetch thread should do for this capsule.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let backoff_ends = Some(self.backoff_ends).filter(|ends| *ends > now && self.may_want_jobs());
        self.oldest().map(|job| job.fetched + LONGEST_WAIT).into_iter().chain(backoff_ends).min()
    }

    fn oldest(&self) -> Option<&Buffered> {
        self.buffer.iter().min_by_key(|job| job.fetched)
    }

    /// A cheap test that is true whenever [`Self::request`] would ask for jobs, once its backoff is over.
    pub fn may_want_jobs(&self) -> bool {
        !self.empty && self.shortfall(self.pace.ceiling()) > 0
    }

    fn wanted(&self, now: Instant) -> usize {
        // A batch that the byte budget cuts short would not keep to the weights.
        self.shortfall(self.pace.lookahead(now)).min((BATCH_BYTES / self.usual_bytes.max(1)).clamp(1, BATCH_JOBS))
    }

    /// Refilling only once a third of the lookahead is gone keeps batches large.
    fn shortfall(&self, lookahead: usize) -> usize {
        let lookahead = if self.bytes < BUFFER_BYTES { lookahead } else { 0 };
        let missing = (self.threads.idle() + lookahead).saturating_sub(self.buffer.len());
        if missing > lookahead / 3 { missing } else { 0 }
    }

    /// Plans a fetch, if the capsule wants jobs and a queue may have some.
    pub fn request(
        &mut self,
        first_token: u64,
        queues: &[QueueState],
        polling: bool,
        now: Instant,
    ) -> Option<(Request, QueuePlan)> {
        let jobs = self.wanted(now);
        if jobs == 0 || self.empty || self.backoff_ends > now {
            return None;
        }
        let is_open = |queue: QueueId| !queues[queue].paused && !self.avoided.contains(&queue);
        let may_have_work = |queue: QueueId| queues[queue].maybe_non_empty;
        self.empty = !self.order.queues().any(|queue| may_have_work(queue) && is_open(queue));
        if self.empty {
            return None;
        }
        let ask_all = polling || self.order.queues().len() <= FEW_QUEUES;
        let is_asked =
            |queue: QueueId| is_open(queue) && (may_have_work(queue) || (ask_all && !queues[queue].unreadable));
        let plan = self.order.draw(jobs, is_asked, may_have_work, &mut rand::rng());
        Some((Request { first_token, jobs, bytes: BATCH_BYTES, quotas: plan.quotas.clone() }, plan))
    }

    /// A push wakes every idle process. Those that lose the race back off, and leave a trickle to the winner.
    pub fn note_reply(&mut self, _: &Request, from_queues: &[Fetched], now: Instant) {
        let lost = from_queues.iter().all(|from_queue| from_queue.jobs.is_empty() && from_queue.left != Left::More);
        let doubled = (self.backoff * 2).max(SHORTEST_BACKOFF).min(self.longest_backoff);
        self.backoff = if lost { doubled } else { Duration::ZERO };
        self.backoff_ends = now + clock::jittered(self.backoff);
    }
}
