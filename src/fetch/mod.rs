//! Reliable, batched fetch.
//!
//! Sidekiq's threads take jobs from a short buffer and never touch Redis. One fetch thread moves jobs between
//! the queues and this process's working set, and a wake-up thread hears when an empty queue changes.

mod capsule_buffer;
mod fetch_loop;
mod idle_threads;
mod ledger;
mod order;
mod pace;
mod quarantine;
mod queues;
mod state;
mod wakeup;
pub(crate) mod working_set;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;

use crate::runtime::diagnostics::Diagnostics;
use crate::waiter::Notice;
use crate::{Waker, store::keys};
use capsule_buffer::CapsuleBuffer;
pub(crate) use fetch_loop::{Threads, start};
use ledger::Fate;
use order::Order;
use queues::Queues;
use state::State;

/// As on stock, a processor gets control back this often.
const IDLE_WAIT: Duration = Duration::from_secs(2);
/// Sidekiq flags its processors just after quiet reaches us; until then they must not spin.
const QUIET_WAIT: Duration = Duration::from_millis(20);
const MOST_NOTICES: usize = 100_000;

/// One of Sidekiq's capsules.
#[derive(Deserialize)]
pub struct Capsule {
    /// Each name is repeated by its weight.
    queues: Vec<String>,
    strict: bool,
}

/// A job that a thread is to run, and then settle by its token.
pub struct Delivery {
    /// Names this job until it is settled.
    pub token: u64,
    /// An index into [`Fetcher::queue_names`].
    pub queue: usize,
    /// How often a crash has interrupted it.
    pub strikes: u32,
    /// The bytes that were in the queue.
    pub payload: Vec<u8>,
}

/// What a thread that holds the GVL should do next.
pub enum Next {
    /// Run this job.
    Run(Delivery),
    /// Let other Ruby threads run, then ask again.
    Pass,
    /// Release the GVL and call [`Fetcher::wait`].
    Wait,
}

pub(crate) struct Load {
    pub running: usize,
    pub buffered: usize,
    pub held: usize,
}

/// Hands jobs to Sidekiq's threads. Only [`Fetcher::wait`] blocks. A capsule is a capsule's position at start.
pub struct Fetcher {
    state: Mutex<State>,
    queues: Arc<Queues>,
    lease: Duration,
    max_recoveries: u32,
    fetch_loop: Waker,
    signals: wakeup::Signals,
    diagnostics: Arc<Diagnostics>,
}

impl Fetcher {
    pub(crate) fn new(
        capsules: &[Capsule],
        lease: Duration,
        max_recoveries: u32,
        idle_backoff: Duration,
        diagnostics: &Arc<Diagnostics>,
    ) -> Self {
        let (mut queues, fetch_loop, now) = (Queues::default(), Waker::default(), Instant::now());
        let capsules = capsules.iter().map(|capsule| {
            let order = Order::new(capsule.queues.iter().map(|name| queues.add(name)), capsule.strict);
            CapsuleBuffer::new(order, idle_backoff, now)
        });
        let capsules = capsules.collect();
        Self {
            state: Mutex::new(State::new(capsules, queues.ids().len(), fetch_loop.clone(), now)),
            queues: Arc::new(queues),
            lease,
            max_recoveries,
            fetch_loop,
            signals: wakeup::Signals::default(),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Every queue that a capsule serves.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.ids().map(|queue| self.queues.name(queue))
    }

    /// Takes a job if one is at hand.
    pub fn take(&self, capsule: usize) -> Next {
        let now = Instant::now();
        let turn = idle_threads::advance_turn(now);
        let mut state = self.state.lock();
        if !state.takes_work(now) || state.capsules[capsule].head().is_none_or(|ticket| ticket.strikes > 0) {
            return Next::Wait;
        }
        let threads = &mut state.capsules[capsule].threads;
        match turn {
            None => state.start_next(capsule, now).map_or(Next::Wait, Next::Run),
            Some(saturated) if threads.end_turn(saturated, now) => Next::Pass,
            Some(_) => Next::Wait,
        }
    }

    /// Sleeps until there is a job for this thread, two seconds pass or the waker is interrupted.
    pub fn wait(&self, capsule: usize, waker: &Waker) -> Option<Delivery> {
        let mut state = self.state.lock();
        let (mut now, was_quiet) = (Instant::now(), state.quiet);
        let deadline = now + if was_quiet { QUIET_WAIT } else { IDLE_WAIT };
        state.capsules[capsule].threads.join_idle(waker);
        state.feed(capsule, now);
        let may_start = loop {
            let has_job = state.takes_work(now) && state.capsules[capsule].buffered() > 0;
            let turn = state.capsules[capsule].threads.may_start_at(waker, now).filter(|_| has_job);
            if waker.interrupted() || now >= deadline || state.quiet != was_quiet {
                break false;
            } else if turn.is_some_and(|at| at <= now) {
                break true;
            }
            MutexGuard::unlocked(&mut state, || waker.wait_until(turn.unwrap_or(deadline)));
            now = Instant::now();
        };
        state.capsules[capsule].threads.leave_idle(waker);
        // The job is this thread's from here on, however long it then waits for the GVL.
        let job = may_start.then(|| state.start_next(capsule, now)).flatten();
        if state.capsules[capsule].buffered() > 0 {
            state.capsules[capsule].threads.wake_next();
        }
        let job = job?;
        state.capsules[capsule].threads.note_woken(now);
        self.clear(&mut state, job, waker)
    }

    /// Whether the job was interrupted too often, and must be buried instead of run.
    pub fn is_pill(&self, job: &Delivery) -> bool {
        job.strikes > self.max_recoveries
    }

    /// The job is done with. Settling a token a second time, in any way, does nothing.
    pub fn acknowledge(&self, token: u64) {
        let now = Instant::now();
        self.state.lock().end(token, Fate::Ack, now);
    }

    /// Returns the job to the front of its queue.
    pub fn requeue(&self, token: u64) {
        self.state.lock().end(token, Fate::Front, Instant::now());
    }

    /// Returns the job to the back of its queue.
    pub fn postpone(&self, token: u64) {
        self.state.lock().end(token, Fate::Back, Instant::now());
    }

    /// Keeps a job whose outcome Redis refused, and returns it once Redis accepts writes.
    pub fn hold(&self, token: u64) {
        self.state.lock().hold(token, Instant::now());
    }

    /// Leaves the queues with these keys alone, until it is called again.
    pub fn avoid(&self, capsule: usize, queue_keys: &[String]) {
        let names = queue_keys.iter().filter_map(|key| key.strip_prefix(keys::QUEUE_PREFIX));
        let mut state = self.state.lock();
        state.capsules[capsule].avoided = names.filter_map(|name| self.queues.id(name)).collect();
        state.look_again(Instant::now());
    }

    /// Tells a waiter of a finished job, no later than that job's ack.
    pub fn notify(&self, notice: Notice) {
        let mut state = self.state.lock();
        if state.notices.len() < MOST_NOTICES {
            state.notices.push(notice);
            state.flush_by(Instant::now());
        } else {
            self.diagnostics.dropped.add("waiter_notice", 1);
        }
    }

    /// Takes no more work, and returns the buffers.
    pub(crate) fn quiet(&self) {
        let mut state = self.state.lock();
        state.quiet = true;
        state.give_back(|_| true, Instant::now());
        state.capsules.iter().for_each(|capsule| capsule.threads.wake_all());
        state.suspects.iter().for_each(Waker::wake);
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.state.lock().quiet
    }

    /// Whether jobs are coming through this fetcher.
    pub(crate) fn is_active(&self) -> bool {
        let state = self.state.lock();
        !state.capsules.is_empty() && !state.quiet && Instant::now() < state.lease_ends
    }

    pub(crate) fn holds_lease(&self) -> bool {
        Instant::now() < self.state.lock().lease_ends
    }

    /// Redis renewed the lease on a request that was sent at `asked`.
    pub(crate) fn lease_renewed(&self, asked: Instant) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let had_lapsed = state.lease_ends <= now;
        state.lease_ends = state.lease_ends.max(asked + self.lease);
        if had_lapsed {
            state.look_again(now);
            state.capsules.iter().for_each(|capsule| capsule.threads.wake_next());
        }
    }

    /// A peer has recovered our jobs.
    pub(crate) fn lease_lost(&self) {
        self.signals.lease_lost.raise();
        self.fetch_loop.wake();
    }

    pub(crate) fn load(&self) -> Load {
        let state = self.state.lock();
        let buffered = state.capsules.iter().map(CapsuleBuffer::buffered).sum();
        Load { running: state.ledger.running(), buffered, held: state.ledger.held() }
    }
}
