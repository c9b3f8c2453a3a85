//! `sidekiq_options expires_in:`

use super::{Edits, Field, Job, Link, Outcome, Push};
use crate::runtime::clock;

const DEADLINE: &str = "oxide_expires_at";

/// Writes the deadline at the first push, which alone knows when the job is first due.
pub struct StampDeadline;

impl Link<Push> for StampDeadline {
    type State = ();

    fn before(&self, job: &Job, edits: &mut Edits) {
        if let Some(life) = job.fields.number("expires_in").filter(|_| !job.fields.has(DEADLINE)) {
            let due = job.fields.time("failed_at").or(job.fields.time("at")).unwrap_or_else(clock::now);
            edits.set.push((DEADLINE, Field::Number(due + life)));
        }
    }
}

/// Skips a job that is past its deadline.
pub struct DropStale;

impl Link<Outcome> for DropStale {
    type State = ();

    fn before(&self, job: &Job, edits: &mut Edits) {
        let Some(life) = job.fields.number("expires_in").filter(|life| *life > 0.0) else { return };
        // A client without this gem leaves no stamp. The job was due by its first failure, or by its last enqueue.
        let unstamped = || Some(job.fields.time("failed_at").or(job.fields.time("enqueued_at"))? + life);
        edits.skip_perform |=
            job.fields.number(DEADLINE).or_else(unstamped).is_some_and(|deadline| clock::now() > deadline);
    }
}
