//! Everything that Sidekiq's threads and the fetch thread share. No method here does I/O.

use std::time::{Duration, Instant};

use super::Delivery;
use super::capsule_buffer::{Buffered, CapsuleBuffer};
use super::ledger::{Fate, Ledger, Run, Settlement, Ticket};
use super::order::QueuePlan;
use super::queues::{QueueId, QueueState};
use super::working_set::{Fetched, Request};
use crate::Waker;
use crate::waiter::Notice;

/// Leaves room for a round trip within the 10 ms that an ack may wait.
const ACK_DELAY: Duration = Duration::from_millis(4);

/// One round trip's work.
pub(super) struct Exchange {
    pub notices: Vec<Notice>,
    pub settlements: Vec<Settlement>,
    pub fetch: Option<Fetch>,
}

pub(super) struct Fetch {
    capsule: usize,
    pub request: Request,
    draw: QueuePlan,
}

/// A job on its last attempt, beside which nothing else starts.
#[derive(Clone, Copy)]
enum Solo {
    Running(u64),
    /// Ended, but a crash would still strike it until the ledger passes this mark.
    Settling(u64),
}

pub(super) struct State {
    pub capsules: Vec<CapsuleBuffer>,
    pub ledger: Ledger,
    pub queue_states: Vec<QueueState>,
    pub notices: Vec<Notice>,
    pub quiet: bool,
    /// Past this, a peer may have recovered our jobs.
    pub lease_ends: Instant,
    /// Threads that wait to start a struck job.
    pub suspects: Vec<Waker>,
    solo: Option<Solo>,
    next_token: u64,
    next_capsule: usize,
    flush_at: Option<Instant>,
    fetch_loop: Waker,
    /// When the fetch thread will wake by itself; `None` while it is awake.
    fetch_loop_wakes: Option<Instant>,
}

impl State {
    pub fn new(capsules: Vec<CapsuleBuffer>, queues: usize, fetch_loop: Waker, now: Instant) -> Self {
        Self {
            capsules,
            ledger: Ledger::default(),
            queue_states: vec![QueueState { maybe_non_empty: true, paused: false }; queues],
            notices: Vec::new(),
            quiet: false,
            lease_ends: now,
            suspects: Vec::new(),
            solo: None,
            next_token: 1,
            next_capsule: 0,
            flush_at: None,
            fetch_loop,
            fetch_loop_wakes: None,
        }
    }

    pub fn takes_work(&self, now: Instant) -> bool {
        !self.quiet && self.solo.is_none() && now < self.lease_ends
    }

    pub fn start_next(&mut self, capsule: usize, now: Instant) -> Option<Delivery> {
        let Buffered { ticket, payload, .. } = self.capsules[capsule].pop()?;
        self.capsules[capsule].threads.note_start(now);
        self.ledger.start(Run { ticket, capsule, since: now });
        self.feed(capsule, now);
        Some(Delivery { token: ticket.token, queue: ticket.queue, strikes: ticket.strikes, payload })
    }

    /// Wakes the fetch thread if the capsule may want jobs.
    pub fn feed(&mut self, capsule: usize, now: Instant) {
        if self.fetch_loop_wakes.is_some() && self.capsules[capsule].may_want_jobs() {
            self.wake_fetch_loop_by(self.capsules[capsule].backoff_ends.max(now));
        }
    }

    pub fn end(&mut self, token: u64, fate: Fate, now: Instant) {
        let Some(run) = self.ledger.end(token, fate) else { return };
        if fate == Fate::Ack {
            self.capsules[run.capsule].pace.count(now - run.since, now);
        }
        // A struck job's ack is urgent: until it lands, a crash would strike the job again.
        self.ended(token, if fate == Fate::Ack && run.ticket.strikes == 0 { now + ACK_DELAY } else { now });
    }

    pub fn hold(&mut self, token: u64, now: Instant) {
        if self.ledger.hold(token, now).is_some() {
            self.ended(token, now);
        }
    }

    fn ended(&mut self, token: u64, flush_at: Instant) {
        if matches!(self.solo, Some(Solo::Running(solo)) if solo == token) {
            self.solo = Some(Solo::Settling(self.ledger.mark()));
        }
        self.suspects.iter().for_each(Waker::wake);
        self.flush_by(flush_at);
    }

    pub fn flush_by(&mut self, at: Instant) {
        if self.flush_at.is_none_or(|planned| at < planned) {
            self.flush_at = Some(at);
            self.wake_fetch_loop_by(at);
        }
    }

    pub fn wake_fetch_loop_by(&mut self, at: Instant) {
        if self.fetch_loop_wakes.take_if(|wakes| at < *wakes).is_some() {
            self.fetch_loop.wake();
        }
    }

    pub fn begin_solo(&mut self, token: u64, now: Instant) {
        self.solo = Some(Solo::Running(token));
        self.give_back(|_| true, now);
    }

    /// Sends buffered jobs back to the front of their queues.
    pub fn give_back(&mut self, unwanted: impl Fn(&Ticket) -> bool, now: Instant) {
        for capsule in 0..self.capsules.len() {
            self.give_back_from(capsule, &unwanted, now);
        }
    }

    fn give_back_from(&mut self, capsule: usize, unwanted: impl Fn(&Ticket) -> bool, now: Instant) {
        for ticket in self.capsules[capsule].evict(unwanted) {
            self.ledger.post(ticket, Fate::Front);
            self.flush_by(now);
        }
    }

    /// Notes that these queues may have work.
    pub fn mark_non_empty(&mut self, queues: impl IntoIterator<Item = QueueId>, now: Instant) {
        let mut news = false;
        queues
            .into_iter()
            .for_each(|queue| news |= !std::mem::replace(&mut self.queue_states[queue].maybe_non_empty, true));
        if news {
            self.look_again(now);
        }
    }

    pub fn look_again(&mut self, now: Instant) {
        for capsule in 0..self.capsules.len() {
            self.capsules[capsule].empty = false;
            self.feed(capsule, now);
        }
    }

    /// The next round trip, or when to ask again: `wake_by` at the latest.
    pub fn plan(&mut self, polling: bool, mut wake_by: Instant, now: Instant) -> Result<Exchange, Instant> {
        self.fetch_loop_wakes = None;
        if matches!(self.solo, Some(Solo::Settling(mark)) if self.ledger.has_confirmed(mark)) {
            self.solo = None;
        }
        for capsule in 0..self.capsules.len() {
            match self.capsules[capsule].next_expiry() {
                // The queue's younger jobs go too, or they would overtake it.
                Some((queue, at)) if at <= now => self.give_back_from(capsule, |ticket| ticket.queue == queue, now),
                Some((_, at)) => wake_by = wake_by.min(at),
                None => {}
            }
        }
        let fetch = self.plan_fetch(polling, &mut wake_by, now);
        if fetch.is_some() || self.flush_at.is_some_and(|at| at <= now) {
            return Ok(self.exchange(fetch));
        }
        wake_by = self.flush_at.map_or(wake_by, |at| at.min(wake_by));
        self.fetch_loop_wakes = Some(wake_by);
        Err(wake_by)
    }

    pub fn exchange(&mut self, fetch: Option<Fetch>) -> Exchange {
        self.flush_at = None;
        Exchange { notices: self.notices.clone(), settlements: self.ledger.outbox().to_vec(), fetch }
    }

    fn plan_fetch(&mut self, polling: bool, wake_by: &mut Instant, now: Instant) -> Option<Fetch> {
        if !self.takes_work(now) {
            return None;
        }
        for _ in 0..self.capsules.len() {
            self.next_capsule = (self.next_capsule + 1) % self.capsules.len();
            let capsule = &mut self.capsules[self.next_capsule];
            let jobs = capsule.wanted(now);
            if jobs == 0 || capsule.empty {
                continue;
            }
            if capsule.backoff_ends > now {
                *wake_by = capsule.backoff_ends.min(*wake_by);
            } else if let Some((request, draw)) =
                capsule.request(jobs, self.next_token, &mut self.queue_states, polling)
            {
                // Spent even if the reply is lost, since the script may have used them.
                self.next_token += jobs as u64;
                return Some(Fetch { capsule: self.next_capsule, request, draw });
            }
        }
        None
    }

    /// Takes in the reply to an exchange that was sent at `sent`.
    pub fn complete(&mut self, exchange: Exchange, fetched: Vec<Fetched>, sent: Instant, now: Instant) {
        self.notices.drain(..exchange.notices.len());
        self.ledger.confirm(exchange.settlements.len());
        self.suspects.iter().for_each(Waker::wake);
        // Redis does not tell us of our own pushes.
        let returned =
            exchange.settlements.iter().filter(|settlement| matches!(settlement.fate, Fate::Front | Fate::Back));
        let asked = |queue: &QueueId| fetched.iter().any(|from_queue| from_queue.queue == *queue);
        self.mark_non_empty(returned.map(|settlement| settlement.ticket.queue).filter(|queue| !asked(queue)), now);
        self.mark_non_empty(
            fetched.iter().filter(|from_queue| from_queue.has_more).map(|from_queue| from_queue.queue),
            now,
        );

        let Some(Fetch { capsule: index, draw, .. }) = exchange.fetch else { return };
        let capsule = &mut self.capsules[index];
        capsule.pace.note_round_trip(now - sent);
        capsule.note_race(fetched.iter().all(|from_queue| from_queue.jobs.is_empty() && !from_queue.has_more), now);
        for (ticket, payload) in draw.arrange(fetched.into_iter().map(|from_queue| (from_queue.queue, from_queue.jobs)))
        {
            capsule.push(Buffered { ticket, payload, fetched: now });
        }
        if self.quiet || self.solo.is_some() {
            self.give_back(|_| true, now);
        } else if capsule.buffered() > 0 {
            capsule.threads.wake_next();
        }
    }
}
