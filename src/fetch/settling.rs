//! What a thread tells the fetcher about the job that it has taken.

use std::sync::Arc;
use std::time::Instant;

use super::Fetcher;
use super::state::State;
use crate::admission::rerun;
use crate::working_set::{Effects, Read, Start};
use crate::{Outcome, Waker};

/// A step in a job's start that a crash must not forget.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The payload of a last attempt has been parsed, so that is not what kills the process.
    Parsed,
    /// A job with `rerun: false` is about to run.
    StartingOnce,
}

impl Fetcher {
    /// Ends a job, without waiting for Redis. Only the first call for a token counts. A job that another fetcher took
    /// has no token. Returns a mark for [`Self::await_settlement`].
    pub fn settle(&self, token: Option<u64>, outcome: Outcome, effects: Effects) -> u64 {
        let (now, mut state) = (Instant::now(), self.state.lock());
        match token {
            Some(token) => state.settle(token, effects.completed_for(outcome), now),
            None => state.post_notices(effects.notices, now),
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

    /// Sends the step to Redis. [`Self::await_progress`] must follow.
    pub fn record_progress(&self, token: u64, progress: Progress) {
        let mut state = self.state.lock();
        let Some(run) = state.ledger.run_mut(token) else { return };
        let mut start = Start { ticket: run.ticket, strikes_for_crash: None, replacement: None, read: Read::Nothing };
        match progress {
            Progress::Parsed => start.strikes_for_crash = Some(1),
            Progress::StartingOnce => {
                run.payload = run.payload.as_ref().map(|payload| Arc::new(rerun::marked(payload)));
                start.replacement = run.payload.clone();
            }
        }
        state.post_start(start);
    }

    /// Sleeps until Redis has recorded the step, and says whether the job is still this process's to run.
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
