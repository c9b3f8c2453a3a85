//! Everything that Sidekiq's threads and the fetch thread share. No method here does I/O.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::capsule_buffer::CapsuleBuffer;
use super::queue_state::QueueState;
use super::wait_lists::WaitLists;
use crate::core::admission::Quarantine;
use crate::core::runtime::Waker;
use crate::core::runtime::gvl::NativeThread;
use crate::core::working_set::{Effects, Ledger, Part, QueueId, Run, Settlement, Start, Ticket, Urgency};

/// How long an ack waits for others to share its round trip. That leaves room for the trip within 10 ms.
const ACK_DELAY: Duration = Duration::from_millis(7);
/// Someone waits for this ack, and no job is at hand whose ack could join it. It waits only for its thread's fetch.
const AWAITED_ACK_DELAY: Duration = Duration::from_micros(300);
/// The ack frees slots, but more jobs with slots are buffered, which only very short ones are. They share its script.
const GRANT_ACK_DELAY: Duration = Duration::from_millis(1);
/// A thread that waits for Redis is woken by each reply; this only bounds each sleep.
const REPLY_WAIT: Duration = Duration::from_secs(1);

/// A job that has just become a thread's.
pub(super) struct Taken {
    pub ticket: Ticket,
    /// Empty for a struck job.
    pub payload: Arc<Vec<u8>>,
}

pub(super) struct FetchState {
    pub capsules: Vec<CapsuleBuffer>,
    pub queue_states: Vec<QueueState>,
    pub ledger: Ledger,
    pub quarantine: Quarantine,
    pub wait_lists: WaitLists,
    pub quiet: bool,
    /// The fetch thread has ended, so nothing more reaches Redis.
    pub closed: bool,
    /// Past this, a peer may have recovered our jobs.
    pub lease_ends: Instant,
    pub next_token: u64,
    /// When the fetch thread must next send the ledger's outbox.
    pub flush_at: Option<Instant>,
    /// When the fetch thread will wake by itself; `None` while it is awake.
    pub fetch_loop_wakes: Option<Instant>,
    fetch_loop: Waker,
    /// Threads that wait for Redis to confirm a start or a settlement.
    awaiting_redis: Vec<Waker>,
}

impl FetchState {
    pub fn new(
        capsules: Vec<CapsuleBuffer>,
        queues: usize,
        quarantine: Quarantine,
        fetch_loop: Waker,
        now: Instant,
    ) -> Self {
        Self {
            capsules,
            queue_states: vec![QueueState::default(); queues],
            ledger: Ledger::default(),
            quarantine,
            wait_lists: WaitLists::default(),
            quiet: false,
            closed: false,
            lease_ends: now,
            next_token: 1,
            flush_at: None,
            fetch_loop_wakes: None,
            fetch_loop,
            awaiting_redis: Vec::new(),
        }
    }

    pub fn takes_work(&self, now: Instant) -> bool {
        !self.quiet && now < self.lease_ends
    }

    pub fn has_job(&self, capsule: usize, now: Instant) -> bool {
        self.capsules[capsule].next_job(&self.queue_states, now).is_some() || self.quarantine.has_ready(capsule, now)
    }

    /// Whether the capsule's next job can start without a word to Redis, as one without strikes can.
    pub fn next_is_fresh(&self, capsule: usize, now: Instant) -> bool {
        self.capsules[capsule].next_job(&self.queue_states, now).is_some_and(|(_, ticket)| ticket.strikes == 0)
            && !self.quarantine.has_ready(capsule, now)
    }

    /// Gives the calling thread the capsule's next job that admission lets through.
    pub fn start_next(&mut self, capsule: usize, now: Instant) -> Option<Taken> {
        let admitted = self.next_admitted(capsule, now);
        self.feed(capsule, now);
        let (ticket, payload) = admitted.map(|(ticket, payload)| (ticket, Arc::new(payload)))?;
        self.capsules[capsule].threads.note_start(now);
        self.capsules[capsule].running += 1;
        self.queue_states[ticket.queue].running += 1;
        let kept = (ticket.strikes == 0).then(|| Arc::clone(&payload));
        let thread = NativeThread::current();
        self.ledger.add(Run { ticket, capsule, thread, since: now, payload: kept, is_restored: false, renewal: None });
        Some(Taken { ticket, payload })
    }

    fn next_admitted(&mut self, capsule: usize, now: Instant) -> Option<(Ticket, Vec<u8>)> {
        if let Some(ticket) = self.quarantine.take_ready(capsule, now) {
            return Some((ticket, Vec::new()));
        }
        loop {
            let (position, _) = self.capsules[capsule].next_job(&self.queue_states, now)?;
            let job = self.capsules[capsule].buffer.remove(position)?;
            if self.quarantine.admit(job.ticket, capsule, now) {
                return Some((job.ticket, job.payload));
            }
            // The fetch thread keeps the time of the jobs that wait.
            self.wake_fetch_loop_by(now);
        }
    }

    pub fn settle(&mut self, token: u64, mut effects: Effects, now: Instant) {
        if self.wait_lists.in_use {
            effects.thread_time = self.end_grant_of_run(token, &effects, now);
        }
        let (requeues, had_grant) = (effects.requeues(), effects.thread_time.is_some());
        let (urgency, is_gone) = (effects.urgency(), effects.destination.is_none());
        let Some(run) = self.ledger.settle(token, effects) else { return };
        let capsule = &mut self.capsules[run.capsule];
        capsule.running -= 1;
        capsule.ended += 1;
        capsule.time_of_ended += now - run.since;
        self.queue_states[run.ticket.queue].running -= 1;
        if !requeues {
            let pace = if had_grant { &mut capsule.wait_list_pace } else { &mut capsule.pace };
            pace.count(now - run.since, now);
        }
        let delay = if urgency == Urgency::IfLast && capsule.buffer.len() == 0 { AWAITED_ACK_DELAY } else { ACK_DELAY };
        let QueueState { granted, running, .. } = self.queue_states[run.ticket.queue];
        // Acks go once the buffer is half used, so that threads run the other half while Redis grants the slots again.
        let has_more_buffered = granted > running + self.ledger.unconfirmed_count();
        let urgent_delay = if had_grant && is_gone && has_more_buffered { GRANT_ACK_DELAY } else { Duration::ZERO };
        let delay = if urgency == Urgency::Now { urgent_delay } else { delay };
        self.quarantine.note_end(run.ticket);
        // Until a struck job's ack lands, a crash would strike it again.
        self.flush_by(if run.ticket.strikes > 0 { now } else { now + delay });
    }

    /// Sends effects that end no job in the working set.
    pub fn post_effects(&mut self, effects: Effects, now: Instant) {
        if !effects.is_empty() {
            self.ledger.post(Settlement::new(None, effects, None));
            self.flush_by(now + ACK_DELAY);
        }
    }

    pub fn post_renewals(&mut self, now: Instant) {
        for renewal in Vec::from_iter(self.ledger.runs().filter_map(|run| run.renewal.clone())) {
            self.post_effects(Part::Effect(*renewal).into(), now);
        }
    }

    pub fn post_start(&mut self, start: Start) {
        self.ledger.post_start(start);
        self.flush_by(Instant::now());
    }

    /// Sleeps, without the lock, until the condition is true. False if the waker was interrupted first.
    pub fn await_redis(state: &mut MutexGuard<Self>, waker: &Waker, condition: impl Fn(&Self) -> bool) -> bool {
        state.awaiting_redis.push(waker.clone());
        while !condition(state) && !waker.interrupted() {
            MutexGuard::unlocked(state, || waker.wait_until(Instant::now() + REPLY_WAIT));
        }
        state.awaiting_redis.retain(|other| !other.is(waker));
        condition(state)
    }

    pub fn wake_awaiting_redis(&self) {
        self.awaiting_redis.iter().for_each(Waker::wake);
    }

    /// Wakes the fetch thread if the capsule may want jobs.
    pub fn feed(&mut self, capsule: usize, now: Instant) {
        if self.fetch_loop_wakes.is_some() && self.capsules[capsule].may_want_jobs() {
            self.wake_fetch_loop_by(self.capsules[capsule].peers.resume_at.max(now));
        }
    }

    pub fn flush_by(&mut self, at: Instant) {
        if self.flush_at.is_none_or(|planned| at < planned) {
            self.flush_at = Some(at);
            self.wake_fetch_loop_by(at);
        }
    }

    fn wake_fetch_loop_by(&mut self, at: Instant) {
        if self.fetch_loop_wakes.take_if(|wakes| at < *wakes).is_some() {
            self.fetch_loop.wake();
        }
    }

    /// Sends jobs that no thread has taken back to the front of their queues.
    pub fn give_back(&mut self, unwanted: impl Fn(&Ticket) -> bool, now: Instant) {
        let mut tickets = self.quarantine.evict(&unwanted, now);
        tickets.extend(self.capsules.iter_mut().flat_map(|capsule| capsule.buffer.evict(&unwanted)));
        self.return_unstarted(tickets, now);
    }

    pub fn return_unstarted(&mut self, tickets: Vec<Ticket>, now: Instant) {
        for ticket in tickets {
            self.end_grant(ticket);
            self.ledger.post(Settlement::unstarted(ticket));
            self.flush_by(now);
        }
    }

    pub fn mark_non_empty(&mut self, queues: impl IntoIterator<Item = QueueId>, now: Instant) {
        let (mut any_was_empty, mut has_arrivals) = (false, false);
        for queue in queues {
            let known = &mut self.queue_states[queue];
            if !std::mem::replace(&mut known.maybe_non_empty, true) {
                any_was_empty = true;
                has_arrivals |= !known.has_backlog;
            }
        }
        self.capsules.iter_mut().for_each(|capsule| capsule.has_arrivals |= has_arrivals);
        if any_was_empty {
            self.look_again(now);
        }
    }

    /// Has each capsule check again whether any of its queues may have work.
    pub fn look_again(&mut self, now: Instant) {
        for capsule in 0..self.capsules.len() {
            self.capsules[capsule].empty = false;
            self.feed(capsule, now);
        }
    }
}
