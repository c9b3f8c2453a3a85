//! What a thread tells the fetcher about the job that it has taken.

use std::sync::Arc;
use std::time::Instant;

use super::Fetcher;
use super::state::State;
use crate::core::outcome::Outcome;
use crate::core::runtime::Waker;
use crate::core::working_set::{Effects, Start};
use crate::features::rerun;
use crate::features::unique::Turn;

/// A step in a job's start that a crash must not forget.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress<'a> {
    /// The payload of a last attempt has been parsed, so that is not what kills the process.
    Parsed,
    /// A job with `rerun: false` is about to run.
    StartingOnce,
    /// A job that did not come through this wait list needs its slots.
    TakingSlots(&'a str),
    /// A unique job is about to run. Its lock and its turn are renewed until it is settled.
    TakingTurn(&'a Turn),
}

impl Fetcher {
    /// Ends a job, without waiting for Redis. Only the first call for a token counts. A job that another fetcher took
    /// has no token, nor have the effects of one that goes on. Returns a mark for [`Self::await_settlement`].
    pub fn settle(&self, token: Option<u64>, outcome: Outcome, effects: Effects) -> u64 {
        let (now, mut state) = (Instant::now(), self.state.lock());
        match token {
            Some(token) => state.settle(token, effects.completed_for(outcome), now),
            None => state.post_effects(effects.without_working_set(), now),
        }
        state.ledger.mark()
    }

    /// Sleeps until Redis has confirmed the settlement, and is false if it never will, because the process is ending.
    /// `None` if the waker was interrupted first.
    pub fn await_settlement(&self, mark: u64, waker: &Waker) -> Option<bool> {
        let mut state = self.state.lock();
        if !state.ledger.has_confirmed(mark) {
            state.flush_by(Instant::now());
        }
        let answered = State::await_redis(&mut state, waker, |state| state.closed || state.ledger.has_confirmed(mark));
        answered.then(|| state.ledger.has_confirmed(mark))
    }

    /// After [`Self::await_settlement`], whether Redis has refused the job's destination. It is sent again later.
    pub fn is_unsettled(&self, token: u64) -> bool {
        self.state.lock().ledger.is_unsettled(token)
    }

    /// The wait list whose slots the job holds.
    pub fn wait_list(&self, token: u64) -> Option<String> {
        self.state.lock().wait_lists.of_job(token).map(Into::into)
    }

    /// Tells Redis, without waiting, that a job which holds a rate's slot is starting.
    pub fn note_rate_start(&self, token: u64) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let started = state.ledger.run_mut(token).map(|run| run.ticket);
        state.post_effects(Effects { started, ..Effects::default() }, now);
        state.flush_by(now);
    }

    /// Sends the step to Redis. [`Self::await_progress`] must follow.
    pub fn record_progress(&self, token: u64, progress: Progress) {
        let mut state = self.state.lock();
        let Some(run) = state.ledger.run_mut(token) else { return };
        let mut start = Start::new(run.ticket);
        match progress {
            Progress::Parsed => start.strikes_for_crash = Some(1),
            Progress::StartingOnce => {
                run.payload = run.payload.as_ref().map(|payload| Arc::new(rerun::marked(payload)));
                start.replacement = run.payload.clone();
            }
            Progress::TakingSlots(list) => {
                start.wait_list = Some(list.to_owned());
                // Before the reply, since the job may be interrupted first, and a plain ack frees no slot.
                state.add_hold(start.ticket, list.to_owned());
            }
            Progress::TakingTurn(turn) => {
                let mut turn = turn.clone();
                // After a crash, the lock outlasts the wait for recovery.
                turn.lock.life += self.lease * 2;
                state.locks.insert(token, turn.lock.clone());
                start.turn = Some(turn);
            }
        }
        state.post_start(start);
    }

    /// Sleeps until Redis has recorded the step, and says whether the job may go on.
    /// `None` if the waker was interrupted first.
    pub fn await_progress(&self, token: u64, progress: Progress, waker: &Waker) -> Option<bool> {
        let mut state = self.state.lock();
        let answered =
            State::await_redis(&mut state, waker, |state| state.closed || !state.ledger.awaits_start_reply(token));
        if !answered {
            return None;
        }
        // A restored job with `rerun: false` goes back with its mark, and so is buried rather than risked.
        let is_risky =
            progress == Progress::StartingOnce && state.ledger.run_mut(token).is_some_and(|run| run.is_restored);
        Some(state.ledger.take_start_reply(token).flatten().is_some() && !is_risky)
    }
}
