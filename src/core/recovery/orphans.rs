//! Returns a dead process's jobs.

use redis::RedisResult;

use super::incidents::{self, Incident};
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::Socket;
use crate::core::working_set;
use crate::core::working_set::{Cause, Returned, ReturnedJob};

/// Does nothing if the owner has renewed its lease, or a peer came first. It stops early when `go_on` says so.
/// The jobs are counted and logged in `diagnostics` before they are recorded in Redis, which may fail.
pub(crate) fn recover(
    redis: &mut Socket,
    owner: &str,
    cause: Cause,
    diagnostics: Option<&Diagnostics>,
    go_on: impl Fn() -> bool,
) -> RedisResult<Returned> {
    let returned = working_set::return_jobs(redis, owner, cause, go_on)?;
    if !returned.jobs.is_empty() {
        diagnostics.inspect(|diagnostics| report(diagnostics, owner, &returned.jobs));
        incidents::record(redis, &Incident::recovery(owner, &returned.jobs))?;
    }
    Ok(returned)
}

fn report(diagnostics: &Diagnostics, owner: &str, jobs: &[ReturnedJob]) {
    diagnostics.recoveries.add(jobs.len() as u64);
    incidents::describe_recovery(owner, jobs).into_iter().for_each(|line| diagnostics.report(Event::Warn(line)));
}
