//! The end of a job that is removed before a worker has it: deleted, cleared, cancelled, discarded or dropped.
//!
//! Every script that removes such a job calls `end_job` (`lua/ending.lua`), so its lock, its batch and its waiters
//! follow in the same step. Ruby sends `lua/api.lua` on Sidekiq's own connection, as Sidekiq's API would.

pub(crate) mod keys;

use std::time::Instant;

use redis::RedisResult;

use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::{Round, Routine};
use crate::core::store::{Socket, args, scripts};

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.chores.push(Box::new(Routine::OnSign(keys::UNDECIDED, decide_overdue)));
}

/// Ends the jobs that a process had removed, and died before it pushed again.
fn decide_overdue(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    while scripts::ending::DECIDE_OVERDUE.invoke(redis, &args! {})? && Instant::now() < round.until {}
    Ok(())
}
