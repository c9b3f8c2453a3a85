//! What a thread tells the fetcher about the job that it has taken.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Fetcher;
use super::state::FetchState;
use crate::core::outcome::Outcome;
use crate::core::runtime::Waker;
use crate::core::working_set::{Attempt, Effect, Effects, PILL, Start};

/// A step in a job's start that a crash must not forget, so that the job waits for Redis to record it.
#[derive(Default)]
pub struct StartStep {
    /// What a crash costs the job from now on.
    pub(crate) strikes_for_crash: Option<u32>,
    /// Marks the payload, which a crash then returns to the queue with the mark.
    pub(crate) mark: Option<Mark>,
    /// For a feature's Lua, which may refuse the start.
    pub(crate) condition: Option<Effect>,
    /// Sent with each renewal of the lease, until the job is settled.
    pub(crate) renewal: Option<Effect>,
}

type Mark = fn(&[u8]) -> Vec<u8>;

impl StartStep {
    /// The payload of a last attempt has been parsed, so that is not what kills the process.
    pub fn parsed() -> Self {
        Self { strikes_for_crash: Some(1), ..Self::default() }
    }
}

impl FetchState {
    /// `None` if the job has been settled already, or these are only the effects of one that goes on.
    fn attempt(
        &mut self,
        token: Option<u64>,
        outcome: Outcome,
        remarks: Option<Vec<u8>>,
        now: Instant,
    ) -> Option<Attempt> {
        let Some(token) = token else {
            let remarks = Some(remarks?);
            // No ack may follow to take the record along.
            self.flush_by(now);
            return Some(Attempt {
                payload: None,
                outcome,
                duration: Duration::ZERO,
                strikes: 0,
                wait_list: None,
                remarks,
            });
        };
        let (wait_list, run) = (self.wait_lists.list_granted_to(token), self.ledger.run_mut(token)?);
        let (payload, duration, strikes) =
            (run.payload.clone(), now.saturating_duration_since(run.since), run.ticket.strikes);
        Some(Attempt { payload, outcome, duration, strikes, wait_list, remarks })
    }
}

impl Fetcher {
    /// Ends a job, without waiting for Redis. Only the first call for a token counts. A job that another fetcher took
    /// has no token, nor have the effects of one that goes on. Returns a mark for [`Self::await_settlement`].
    pub fn settle(&self, token: Option<u64>, outcome: Outcome, mut effects: Effects) -> u64 {
        if effects.others.iter().any(|effect| effect.kind == PILL) {
            self.diagnostics.pills.add(1);
        }
        let (now, mut state) = (Instant::now(), self.state.lock());
        if let Some(journal) = self.journal.get()
            && let Some(attempt) = state.attempt(token, outcome, effects.remarks.take(), now)
        {
            journal.note(attempt);
        }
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
        let answered =
            FetchState::await_redis(&mut state, waker, |state| state.closed || state.ledger.has_confirmed(mark));
        answered.then(|| state.ledger.has_confirmed(mark))
    }

    /// Whether Redis has dealt with every settlement so far. If the process exited before, those jobs would run again.
    pub fn has_settled_all(&self) -> bool {
        let ledger = &self.state.lock().ledger;
        ledger.has_confirmed(ledger.mark())
    }

    /// After [`Self::await_settlement`], whether Redis has refused the job's destination. It is sent again later.
    pub fn is_unsettled(&self, token: u64) -> bool {
        self.state.lock().ledger.is_unsettled(token)
    }

    /// Has the job's settlement sent again, should a failover undo it.
    pub(crate) fn remember_settlement(&self, token: u64) {
        self.state.lock().ledger.remember_settlement(token);
    }

    /// Sends the step to Redis. [`Self::await_step`] must follow.
    pub fn record_step(&self, token: u64, step: &StartStep) {
        let mut state = self.state.lock();
        let Some(run) = state.ledger.run_mut(token) else { return };
        let (strikes_for_crash, condition) = (step.strikes_for_crash, step.condition.clone());
        let mut start = Start { strikes_for_crash, condition, ..Start::new(run.ticket) };
        if let Some(mark) = step.mark {
            run.payload = run.payload.as_ref().map(|payload| Arc::new(mark(payload)));
            start.replacement = run.payload.clone();
        }
        run.renewal = step.renewal.clone().map(Box::new).or(run.renewal.take());
        state.expect_grant(&start);
        state.post_start(start);
    }

    /// Sleeps until Redis has recorded the step, and says whether the job may go on.
    /// `None` if the waker was interrupted first.
    pub fn await_step(&self, token: u64, step: &StartStep, waker: &Waker) -> Option<bool> {
        let mut state = self.state.lock();
        let answered =
            FetchState::await_redis(&mut state, waker, |state| state.closed || !state.ledger.awaits_start_reply(token));
        // Another process may have a copy of a restored job, and a mark cannot reach that one. So this one goes back.
        let is_risky = step.mark.is_some() && state.ledger.run_mut(token).is_some_and(|run| run.is_restored);
        answered.then(|| state.ledger.take_start_reply(token).flatten().is_some() && !is_risky)
    }
}
