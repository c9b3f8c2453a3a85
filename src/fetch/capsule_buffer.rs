//! One capsule's share of the fetcher: its buffer, and what it wants next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::idle_threads::IdleThreads;
use super::ledger::Ticket;
use super::order::{Order, QueuePlan};
use super::pace::Pace;
use super::queues::{QueueId, QueueState};
use super::working_set::Request;
use crate::runtime::clock;

/// A job that has waited this long goes back, where an idle process can have it.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_JOBS: usize = 500;
/// With this few queues, asking all of them costs little and keeps the order exact.
const FEW_QUEUES: usize = 8;
const SHORTEST_BACKOFF: Duration = Duration::from_millis(2);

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

    /// The queue of the job that has waited longest, and when it must go back.
    pub fn next_expiry(&self) -> Option<(QueueId, Instant)> {
        self.buffer.iter().min_by_key(|job| job.fetched).map(|job| (job.ticket.queue, job.fetched + LONGEST_WAIT))
    }

    /// A cheap test that is true whenever [`Self::wanted`] is above zero.
    pub fn may_want_jobs(&self) -> bool {
        !self.empty && self.shortfall(self.pace.ceiling()) > 0
    }

    /// How many jobs to fetch now.
    pub fn wanted(&self, now: Instant) -> usize {
        // A batch that the byte budget cuts short would not keep to the weights.
        self.shortfall(self.pace.lookahead(now)).min((BATCH_BYTES / self.usual_bytes.max(1)).clamp(1, BATCH_JOBS))
    }

    /// Refilling only once a third of the lookahead is gone keeps batches large.
    fn shortfall(&self, lookahead: usize) -> usize {
        let lookahead = if self.bytes < BUFFER_BYTES { lookahead } else { 0 };
        let missing = (self.threads.idle() + lookahead).saturating_sub(self.buffer.len());
        if missing > lookahead / 3 { missing } else { 0 }
    }

    /// Plans a fetch, or finds the capsule empty. Queues that it asks count as empty until the reply says otherwise,
    /// so that a wake-up which overtakes the reply is not forgotten.
    pub fn request(
        &mut self,
        jobs: usize,
        first_token: u64,
        queue_states: &mut [QueueState],
        polling: bool,
    ) -> Option<(Request, QueuePlan)> {
        let open = |queue: QueueId| !queue_states[queue].paused && !self.avoided.contains(&queue);
        self.empty = !self.order.queues().any(|queue| queue_states[queue].maybe_non_empty && open(queue));
        if self.empty {
            return None;
        }
        let ask_all = polling || self.order.queues().len() <= FEW_QUEUES;
        let maybe_non_empty = |queue: QueueId| queue_states[queue].maybe_non_empty;
        let draw = self.order.draw(
            jobs,
            |queue| open(queue) && (ask_all || maybe_non_empty(queue)),
            maybe_non_empty,
            &mut rand::rng(),
        );
        draw.quotas.iter().for_each(|(queue, _)| queue_states[*queue].maybe_non_empty = false);
        Some((Request { first_token, jobs, bytes: BATCH_BYTES, quotas: draw.quotas.clone() }, draw))
    }

    /// A push wakes every idle process. Those that lose the race backoff, and leave a trickle to the winner.
    pub fn note_race(&mut self, lost: bool, now: Instant) {
        self.backoff =
            if lost { (self.backoff * 2).max(SHORTEST_BACKOFF).min(self.longest_backoff) } else { Duration::ZERO };
        self.backoff_ends = now + clock::jittered(self.backoff);
    }
}
