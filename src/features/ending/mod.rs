//! The end of a job that is removed before a worker has it: deleted, cleared, cancelled, discarded or dropped.
//!
//! Every script that removes such a job calls `end_job` (`lua/end_job.lua`), so its lock, its batch and its waiters
//! follow in the same step. Ruby sends the script here on Sidekiq's own connection, as Sidekiq's API would.

pub(crate) mod keys;

use std::time::Instant;

use redis::RedisResult;

use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::{Round, Routine};
use crate::core::store::{Script, Socket, script};

/// Clears a queue or a sorted set, or takes one entry out of a set.
pub const API_SCRIPT: &str = concat!(
    include_str!("../../core/store/prelude.lua"),
    include_str!("../schedule/claim_marks.lua"),
    include_str!("../unique/lock.lua"),
    include_str!("../batch/lua/batch.lua"),
    include_str!("../batch/lua/events.lua"),
    include_str!("../batch/lua/progress.lua"),
    include_str!("lua/end_job.lua"),
    include_str!("lua/api.lua")
);

static DECIDE_OVERDUE: Script = script!(
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "lua/end_job.lua",
    "lua/decide_overdue.lua"
);

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.chores.push(Box::new(Routine::OnSign(keys::UNDECIDED, decide_overdue)));
}

/// Ends the jobs that a process had removed, and died before it pushed again.
fn decide_overdue(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    while DECIDE_OVERDUE.key(keys::UNDECIDED).invoke(redis)? && Instant::now() < round.until {}
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_notice_lasts_as_long_as_one_from_a_settlement() {
        assert!(super::API_SCRIPT.contains(&format!("WAITER_SECONDS = {}\n", crate::features::waiter::LIFE.as_secs())));
    }
}
