//! How one of Sidekiq's threads gets its next job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::state::{FetchState, Taken};
use super::{Fetcher, idle_threads};
use crate::core::admission::Verdict;
use crate::core::outcome::Outcome;
use crate::core::runtime::Waker;
use crate::core::working_set::{Effects, Ticket};

/// As on stock, a processor gets control back this often.
const IDLE_WAIT: Duration = Duration::from_secs(2);
/// Sidekiq flags its processors just after quiet reaches us; until then they must not spin.
const QUIET_WAIT: Duration = Duration::from_millis(20);

/// A job that a thread must settle by its token, whatever the verdict.
pub struct Delivery {
    /// Names this job until it is settled.
    pub token: u64,
    /// An index into [`Fetcher::queue_names`].
    pub queue: usize,
    /// How often it was interrupted.
    pub strikes: u32,
    /// The bytes that were pushed.
    pub payload: Arc<Vec<u8>>,
    /// Ruby's word for what to do with it, unless that is just to run it.
    pub verdict: Option<&'static str>,
}

/// What a thread that has the GVL should do next.
pub enum Next {
    /// Deal with this job.
    Job(Delivery),
    /// Let other Ruby threads run, then ask again.
    Pass,
    /// Let go of the GVL and call [`Fetcher::wait`].
    Wait,
}

impl Fetcher {
    /// Takes a job if one is at hand. It never blocks, so the caller can keep the GVL.
    pub fn take(&self, capsule: usize) -> Next {
        let now = Instant::now();
        let run_ended = idle_threads::count_job_in_run(now);
        let mut state = self.state.lock();
        if !state.takes_work(now)
            || !state.next_is_fresh(capsule, now)
            || state.capsules[capsule].put_off(now).is_some()
        {
            return Next::Wait;
        }
        let threads = &mut state.capsules[capsule].threads;
        match run_ended {
            None => state.start_next(capsule, now).map_or(Next::Wait, |taken| Next::Job(self.deliver(taken))),
            Some(saturated) if threads.end_run(saturated, now) => Next::Pass,
            Some(_) => Next::Wait,
        }
    }

    /// Sleeps until there is a job for this thread, two seconds pass or the waker is interrupted.
    pub fn wait(&self, capsule: usize, waker: &Waker) -> Option<Delivery> {
        let mut state = self.state.lock();
        state.capsules[capsule].threads.join_idle(waker);
        let may_start = wait_for_job(&mut state, capsule, waker);
        state.capsules[capsule].threads.leave_idle(waker);

        // The job is this thread's from here on, however long it then waits for the GVL.
        let now = Instant::now();
        let taken = may_start.then(|| state.start_next(capsule, now)).flatten();
        if state.has_job(capsule, now) {
            state.capsules[capsule].threads.wake_next();
        }
        let mut taken = taken?;
        state.capsules[capsule].threads.note_woken(now);
        if taken.ticket.strikes > 0 {
            taken.payload = self.read_struck(&mut state, taken.ticket, waker)?;
        }
        Some(self.deliver(taken))
    }

    /// A struck job is fetched without its payload, which Redis hands over as it records the start.
    fn read_struck(&self, state: &mut MutexGuard<FetchState>, ticket: Ticket, waker: &Waker) -> Option<Arc<Vec<u8>>> {
        let verdict = Verdict::by_strikes(ticket.strikes, self.max_recoveries);
        state.post_start(verdict.start(ticket));
        FetchState::await_redis(state, waker, |state| state.quiet || !state.ledger.awaits_start_reply(ticket.token));

        let Some(payload) = state.ledger.take_start_reply(ticket.token).flatten().map(Arc::new) else {
            state.settle(ticket.token, Effects::default().completed_for(Outcome::Returned), Instant::now());
            return None;
        };
        if verdict != Verdict::Unreadable {
            state.ledger.run_mut(ticket.token)?.payload = Some(Arc::clone(&payload));
        }
        Some(payload)
    }

    fn deliver(&self, Taken { ticket, mut payload }: Taken) -> Delivery {
        let Ticket { token, strikes, queue } = ticket;
        let by_strikes = Verdict::by_strikes(strikes, self.max_recoveries);
        let gates = if by_strikes == Verdict::Unreadable { &[][..] } else { &self.gates };
        let verdict = gates.iter().fold(by_strikes.name(), |verdict, gate| gate.stop(&mut payload).or(verdict));
        Delivery { token, queue, strikes, payload, verdict }
    }
}

/// True once this thread, which must be among the idle ones, may take a job.
fn wait_for_job(state: &mut MutexGuard<FetchState>, capsule: usize, waker: &Waker) -> bool {
    let (mut now, was_quiet) = (Instant::now(), state.quiet);
    let deadline = now + if was_quiet { QUIET_WAIT } else { IDLE_WAIT };
    state.feed(capsule, now);
    loop {
        let has_job = state.takes_work(now) && state.has_job(capsule, now);
        let start_at = state.capsules[capsule].threads.may_start_at(waker, now).filter(|_| has_job);
        let start_at = start_at.map(|at| state.capsules[capsule].put_off(now).map_or(at, |until| until.max(at)));
        if waker.interrupted() || now >= deadline || state.quiet != was_quiet {
            return false;
        } else if start_at.is_some_and(|at| at <= now) {
            return true;
        }
        MutexGuard::unlocked(state, || waker.wait_until(start_at.unwrap_or(deadline)));
        now = Instant::now();
    }
}
