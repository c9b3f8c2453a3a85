//! Everything that Sidekiq's threads and the fetch thread share. No method here does I/O.

use std::time::{Duration, Instant};

use super::Delivery;
use super::lane::{Buffered, Lane};
use super::ledger::{Fate, Ledger, Run, Settlement, Ticket};
use super::order::Draw;
use super::queues::{QueueId, Stock};
use super::working_set::{Haul, Request};
use crate::Bell;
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
    lane: usize,
    pub request: Request,
    draw: Draw,
}

/// A job on its last attempt, beside which nothing else starts.
#[derive(Clone, Copy)]
enum Solo {
    Running(u64),
    /// Ended, but a crash would still strike it until the ledger passes this mark.
    Settling(u64),
}

pub(super) struct State {
    pub lanes: Vec<Lane>,
    pub ledger: Ledger,
    pub stock: Vec<Stock>,
    pub notices: Vec<Notice>,
    pub quiet: bool,
    /// Past this, a peer may have recovered our jobs.
    pub lease_ends: Instant,
    /// Threads that wait to start a struck job.
    pub suspects: Vec<Bell>,
    solo: Option<Solo>,
    next_token: u64,
    next_lane: usize,
    flush_at: Option<Instant>,
    pump: Bell,
    /// When the fetch thread will wake by itself; `None` while it is awake.
    pump_wakes: Option<Instant>,
}

impl State {
    pub fn new(lanes: Vec<Lane>, queues: usize, pump: Bell, now: Instant) -> Self {
        Self {
            lanes,
            ledger: Ledger::default(),
            stock: vec![Stock { stocked: true, paused: false }; queues],
            notices: Vec::new(),
            quiet: false,
            lease_ends: now,
            suspects: Vec::new(),
            solo: None,
            next_token: 1,
            next_lane: 0,
            flush_at: None,
            pump,
            pump_wakes: None,
        }
    }

    pub fn takes_work(&self, now: Instant) -> bool {
        !self.quiet && self.solo.is_none() && now < self.lease_ends
    }

    pub fn start_next(&mut self, lane: usize, now: Instant) -> Option<Delivery> {
        let Buffered { ticket, payload, .. } = self.lanes[lane].pop()?;
        self.lanes[lane].crew.note_start(now);
        self.ledger.start(Run { ticket, lane, since: now });
        self.feed(lane, now);
        Some(Delivery { token: ticket.token, queue: ticket.queue, strikes: ticket.strikes, payload })
    }

    /// Wakes the fetch thread if the lane may want jobs.
    pub fn feed(&mut self, lane: usize, now: Instant) {
        if self.pump_wakes.is_some() && self.lanes[lane].may_be_hungry() {
            self.wake_pump_by(self.lanes[lane].nap_ends.max(now));
        }
    }

    pub fn end(&mut self, token: u64, fate: Fate, now: Instant) {
        let Some(run) = self.ledger.end(token, fate) else { return };
        if fate == Fate::Ack {
            self.lanes[run.lane].pace.count(now - run.since, now);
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
        self.suspects.iter().for_each(Bell::ring);
        self.flush_by(flush_at);
    }

    pub fn flush_by(&mut self, at: Instant) {
        if self.flush_at.is_none_or(|planned| at < planned) {
            self.flush_at = Some(at);
            self.wake_pump_by(at);
        }
    }

    pub fn wake_pump_by(&mut self, at: Instant) {
        if self.pump_wakes.take_if(|wakes| at < *wakes).is_some() {
            self.pump.ring();
        }
    }

    pub fn begin_solo(&mut self, token: u64, now: Instant) {
        self.solo = Some(Solo::Running(token));
        self.give_back(|_| true, now);
    }

    /// Sends buffered jobs back to the front of their queues.
    pub fn give_back(&mut self, unwanted: impl Fn(&Ticket) -> bool, now: Instant) {
        for lane in 0..self.lanes.len() {
            self.give_back_from(lane, &unwanted, now);
        }
    }

    fn give_back_from(&mut self, lane: usize, unwanted: impl Fn(&Ticket) -> bool, now: Instant) {
        for ticket in self.lanes[lane].evict(unwanted) {
            self.ledger.post(ticket, Fate::Front);
            self.flush_by(now);
        }
    }

    /// Notes that these queues may have work.
    pub fn restock(&mut self, queues: impl IntoIterator<Item = QueueId>, now: Instant) {
        let mut news = false;
        queues.into_iter().for_each(|queue| news |= !std::mem::replace(&mut self.stock[queue].stocked, true));
        if news {
            self.look_again(now);
        }
    }

    pub fn look_again(&mut self, now: Instant) {
        for lane in 0..self.lanes.len() {
            self.lanes[lane].dry = false;
            self.feed(lane, now);
        }
    }

    /// The next round trip, or when to ask again: `wake_by` at the latest.
    pub fn plan(&mut self, blind: bool, mut wake_by: Instant, now: Instant) -> Result<Exchange, Instant> {
        self.pump_wakes = None;
        if matches!(self.solo, Some(Solo::Settling(mark)) if self.ledger.has_confirmed(mark)) {
            self.solo = None;
        }
        for lane in 0..self.lanes.len() {
            match self.lanes[lane].next_expiry() {
                // The queue's younger jobs go too, or they would overtake it.
                Some((queue, at)) if at <= now => self.give_back_from(lane, |ticket| ticket.queue == queue, now),
                Some((_, at)) => wake_by = wake_by.min(at),
                None => {}
            }
        }
        let fetch = self.plan_fetch(blind, &mut wake_by, now);
        if fetch.is_some() || self.flush_at.is_some_and(|at| at <= now) {
            return Ok(self.exchange(fetch));
        }
        wake_by = self.flush_at.map_or(wake_by, |at| at.min(wake_by));
        self.pump_wakes = Some(wake_by);
        Err(wake_by)
    }

    pub fn exchange(&mut self, fetch: Option<Fetch>) -> Exchange {
        self.flush_at = None;
        Exchange { notices: self.notices.clone(), settlements: self.ledger.outbox().to_vec(), fetch }
    }

    fn plan_fetch(&mut self, blind: bool, wake_by: &mut Instant, now: Instant) -> Option<Fetch> {
        if !self.takes_work(now) {
            return None;
        }
        for _ in 0..self.lanes.len() {
            self.next_lane = (self.next_lane + 1) % self.lanes.len();
            let lane = &mut self.lanes[self.next_lane];
            let jobs = lane.appetite(now);
            if jobs == 0 || lane.dry {
                continue;
            }
            if lane.nap_ends > now {
                *wake_by = lane.nap_ends.min(*wake_by);
            } else if let Some((request, draw)) = lane.request(jobs, self.next_token, &mut self.stock, blind) {
                // Spent even if the reply is lost, since the script may have used them.
                self.next_token += jobs as u64;
                return Some(Fetch { lane: self.next_lane, request, draw });
            }
        }
        None
    }

    /// Takes in the reply to an exchange that was sent at `sent`.
    pub fn complete(&mut self, exchange: Exchange, hauls: Vec<Haul>, sent: Instant, now: Instant) {
        self.notices.drain(..exchange.notices.len());
        self.ledger.confirm(exchange.settlements.len());
        self.suspects.iter().for_each(Bell::ring);
        // Redis does not tell us of our own pushes.
        let returned =
            exchange.settlements.iter().filter(|settlement| matches!(settlement.fate, Fate::Front | Fate::Back));
        let asked = |queue: &QueueId| hauls.iter().any(|haul| haul.queue == *queue);
        self.restock(returned.map(|settlement| settlement.ticket.queue).filter(|queue| !asked(queue)), now);
        self.restock(hauls.iter().filter(|haul| haul.has_more).map(|haul| haul.queue), now);

        let Some(Fetch { lane: index, draw, .. }) = exchange.fetch else { return };
        let lane = &mut self.lanes[index];
        lane.pace.note_round_trip(now - sent);
        lane.note_race(hauls.iter().all(|haul| haul.jobs.is_empty() && !haul.has_more), now);
        for (ticket, payload) in draw.arrange(hauls.into_iter().map(|haul| (haul.queue, haul.jobs))) {
            lane.push(Buffered { ticket, payload, fetched: now });
        }
        if self.quiet || self.solo.is_some() {
            self.give_back(|_| true, now);
        } else if lane.buffered() > 0 {
            lane.crew.wake_next();
        }
    }
}
