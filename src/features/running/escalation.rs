//! The steps by which a running job is stopped. It reads no clock, and does no I/O.
//!
//! A flag comes first, then one exception, and a job that outlasts both is hung. Each wait starts only when Ruby has
//! taken the step before it.

use std::time::{Duration, Instant};

use serde::Serialize;

/// Time for a job that is about to end to do so by itself.
const GRACE: Duration = Duration::from_secs(1);
/// Time for a job that looks at its flag to come to the next look.
const COOPERATIVE_GRACE: Duration = Duration::from_secs(5);
/// Time for a job's `ensure` blocks, or for Ruby to take a step at all.
const HUNG_AFTER: Duration = Duration::from_secs(10);

/// Why a job is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Someone has cancelled it.
    Cancelled,
    /// It is past its `max_runtime`.
    TimedOut,
}

/// What Ruby does to a job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopStep {
    /// Sets `current_job.cancelled?`.
    Flag,
    /// Raises in its thread, if that is inside `perform`.
    Raise,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Ordered(StopStep),
    Flagged { grace: Duration },
    Raised,
}

/// What the timer must do for the job now.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Order(StopStep),
    DeclareHung,
}

pub(super) struct Escalation {
    pub reason: Reason,
    pub is_hung: bool,
    stage: Stage,
    since: Instant,
}

impl Escalation {
    pub fn new(reason: Reason, now: Instant) -> Self {
        Self { reason, is_hung: false, stage: Stage::Ordered(StopStep::Flag), since: now }
    }

    /// A cancellation outranks a timeout, since the job must then not be retried. Ruby has to hear of that.
    pub fn add_reason(&mut self, reason: Reason, now: Instant) {
        if (self.reason, reason) == (Reason::TimedOut, Reason::Cancelled) {
            *self = Self { is_hung: self.is_hung, ..Self::new(reason, now) };
        }
    }

    pub fn confirm(&mut self, step: StopStep, cooperates: bool, now: Instant) {
        if self.stage == Stage::Ordered(step) {
            self.since = now;
            self.stage = match step {
                StopStep::Flag => Stage::Flagged { grace: if cooperates { COOPERATIVE_GRACE } else { GRACE } },
                StopStep::Raise => Stage::Raised,
            };
        }
    }

    /// The job has had no chance to end, because another one keeps the GVL.
    pub fn excuse(&mut self, now: Instant) {
        self.since = now;
    }

    pub fn advance(&mut self, now: Instant) -> Option<Action> {
        if matches!(self.stage, Stage::Flagged { grace } if now - self.since >= grace) {
            (self.stage, self.since) = (Stage::Ordered(StopStep::Raise), now);
        }
        if now - self.since >= HUNG_AFTER && !std::mem::replace(&mut self.is_hung, true) {
            return Some(Action::DeclareHung);
        }
        match self.stage {
            Stage::Ordered(step) => Some(Action::Order(step)),
            Stage::Flagged { .. } | Stage::Raised => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_starts_when_ruby_has_taken_the_step_before() {
        for (cooperates, grace) in [(false, GRACE), (true, COOPERATIVE_GRACE)] {
            let start = Instant::now();
            let mut escalation = Escalation::new(Reason::TimedOut, start);
            let flagged = start + HUNG_AFTER / 2;
            assert_eq!(escalation.advance(flagged), Some(Action::Order(StopStep::Flag)));
            escalation.confirm(StopStep::Flag, cooperates, flagged);
            assert_eq!(escalation.advance(flagged + grace / 2), None);

            let raised = flagged + grace;
            assert_eq!(escalation.advance(raised), Some(Action::Order(StopStep::Raise)));
            escalation.confirm(StopStep::Raise, cooperates, raised);
            escalation.confirm(StopStep::Flag, cooperates, raised);
            assert_eq!(escalation.advance(raised + HUNG_AFTER / 2), None);
            assert_eq!(escalation.advance(raised + HUNG_AFTER), Some(Action::DeclareHung));
            assert_eq!(escalation.advance(raised + HUNG_AFTER * 2), None);
        }
    }

    #[test]
    fn a_job_is_hung_if_ruby_takes_no_step_unless_it_is_excused() {
        let start = Instant::now();
        let [mut guilty, mut excused] = [(); 2].map(|()| Escalation::new(Reason::Cancelled, start));
        excused.excuse(start + HUNG_AFTER);
        assert_eq!(guilty.advance(start + HUNG_AFTER), Some(Action::DeclareHung));
        assert_eq!(excused.advance(start + HUNG_AFTER), Some(Action::Order(StopStep::Flag)));
    }

    #[test]
    fn a_cancellation_outranks_a_timeout() {
        let now = Instant::now();
        let mut escalation = Escalation::new(Reason::TimedOut, now);
        escalation.confirm(StopStep::Flag, false, now);
        escalation.add_reason(Reason::Cancelled, now);
        escalation.add_reason(Reason::TimedOut, now);
        assert_eq!(
            (escalation.reason, escalation.advance(now)),
            (Reason::Cancelled, Some(Action::Order(StopStep::Flag)))
        );
    }
}
