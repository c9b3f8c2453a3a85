//! Claims members of a sorted set by postponing them. A crash needs no recovery: they simply come due again.

use std::ops::RangeInclusive;

use redis::{RedisResult, ToRedisArgs};

use crate::store::{Script, script};

static RESCORE: Script = script!("rescore.lua");

/// Gives `score` to the members that still have one within `expected`, or removes them. Returns those.
pub(super) fn rescore(
    redis: &mut redis::Connection,
    set: &str,
    members: &[impl ToRedisArgs],
    expected: RangeInclusive<f64>,
    score: Option<f64>,
) -> RedisResult<Vec<Vec<u8>>> {
    if members.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = RESCORE.key(set);
    script.arg(expected.start()).arg(expected.end()).arg(score.map(|score| score.to_string()).unwrap_or_default());
    members.iter().for_each(|member| _ = script.arg(member));
    script.invoke(redis)
}
