//! `sidekiq_options expires_in:`

use crate::core::job::{Edits, Field, Fields, Job};
use crate::core::middleware::{Link, PushResult};
use crate::core::runtime::clock;

const DEADLINE: &str = "oxide_expires_at";

/// Whether the job is past its deadline at `now`, in seconds since the epoch.
pub fn is_expired(job: &Fields, now: f64) -> bool {
    let Some(life) = job.number("expires_in").filter(|life| *life > 0.0) else { return false };
    // A client without this gem leaves no stamp. The job was due by its first failure, or by its last enqueue.
    let unstamped = || Some(job.time("failed_at").or(job.time("at")).or(job.time("enqueued_at"))? + life);
    job.number(DEADLINE).or_else(unstamped).is_some_and(|deadline| now > deadline)
}

/// Writes the deadline at the first push, which alone knows when the job is first due.
pub struct StampDeadline;

impl Link<PushResult> for StampDeadline {
    type State = ();

    fn before(&self, job: &Job, edits: &mut Edits) {
        if let Some(life) = job.fields.number("expires_in").filter(|_| !job.fields.has(DEADLINE)) {
            let due = job.fields.time("failed_at").or(job.fields.time("at")).unwrap_or_else(clock::now);
            edits.set.push((DEADLINE, Field::Number(due + life)));
        }
    }
}
