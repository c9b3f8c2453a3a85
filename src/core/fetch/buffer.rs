//! The jobs that a capsule has fetched and not started, in the order in which they will start.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::order::QueueOrder;
use crate::core::working_set::{QueueId, Ticket};

/// A job that has waited this long goes back, where an idle process can have it.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Buffered {
    pub ticket: Ticket,
    pub payload: Vec<u8>,
    pub fetched: Instant,
}

#[derive(Default)]
pub(super) struct Buffer {
    jobs: VecDeque<Buffered>,
    bytes: usize,
    /// The size of recent payloads.
    usual_bytes: usize,
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn usual_bytes(&self) -> usize {
        self.usual_bytes
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.jobs.iter().map(|job| &job.ticket)
    }

    pub fn last(&self) -> Option<&Ticket> {
        self.jobs.back().map(|job| &job.ticket)
    }

    pub fn remove(&mut self, position: usize) -> Option<Buffered> {
        let job = self.jobs.remove(position)?;
        self.bytes -= job.payload.len();
        Some(job)
    }

    /// Adds a job at the end or, in strict order, ahead of those from later queues.
    pub fn push(&mut self, job: Buffered, order: &QueueOrder) {
        let rank = order.rank(job.ticket.queue);
        let overtaken = self.jobs.iter().rev().take_while(|other| order.rank(other.ticket.queue) > rank).count();
        self.insert(self.jobs.len() - overtaken, job);
    }

    /// Adds a job from a weighted queue that had no backlog when the buffered jobs were drawn. Stock would draw anew
    /// for each of them, so this job overtakes each with the chance that the weights give, but none of its own queue.
    pub fn push_by_weight(&mut self, job: Buffered, order: &QueueOrder) {
        let queue = job.ticket.queue;
        let first = self.jobs.iter().rposition(|other| other.ticket.queue == queue).map_or(0, |own| own + 1);
        let goes_ahead = |other: &Buffered| order.draws_first(queue, other.ticket.queue, &mut rand::rng());
        let position = self.jobs.range(first..).position(goes_ahead).map_or(self.jobs.len(), |passed| first + passed);
        self.insert(position, job);
    }

    fn insert(&mut self, position: usize, job: Buffered) {
        self.bytes += job.payload.len();
        self.usual_bytes = (self.usual_bytes * 3 + job.payload.len()) / 4;
        self.jobs.insert(position, job);
    }

    pub fn evict(&mut self, unwanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let (evicted, kept): (VecDeque<_>, _) = self.jobs.drain(..).partition(|job| unwanted(&job.ticket));
        self.jobs = kept;
        self.bytes -= evicted.iter().map(|job| job.payload.len()).sum::<usize>();
        evicted.iter().map(|job| job.ticket).collect()
    }

    /// The job that has waited too long, and the younger ones of its queue, which would otherwise overtake it.
    pub fn evict_overdue(&mut self, now: Instant) -> Vec<Ticket> {
        let overdue = self.next_overdue().filter(|(_, at)| *at <= now);
        overdue.map_or_else(Vec::new, |(queue, _)| self.evict(|ticket| ticket.queue == queue))
    }

    /// The queue of the job that has waited longest, and when it must go back.
    pub fn next_overdue(&self) -> Option<(QueueId, Instant)> {
        self.jobs.iter().min_by_key(|job| job.fetched).map(|job| (job.ticket.queue, job.fetched + LONGEST_WAIT))
    }
}
