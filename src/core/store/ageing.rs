//! Records that a TTL would expose to eviction, so that the upkeep thread removes their old entries instead.

use std::time::{Duration, Instant};

use redis::RedisResult;

use super::{Script, Socket, keys, script};
use crate::features::cancel;

static LAPSED_SLOTS: Script =
    script!("../../features/limits/lua/slots.lua", "../../features/limits/lua/lapsed_slots.lua");

/// What is left after this waits for the next call.
const LONGEST_TRIM: Duration = Duration::from_secs(1);
const STRIKE_LIFE: Duration = Duration::from_secs(72 * 3600);

/// `now` is Redis's time since the epoch.
pub(crate) fn trim_records(redis: &mut Socket, now: Duration) -> RedisResult<()> {
    redis::pipe()
        .zrembyscore(
            crate::features::cancel::keys::CANCELLED,
            "-inf",
            now.saturating_sub(cancel::LIFE).as_micros() as u64,
        )
        // A strike's score is a time in seconds, and three more digits.
        .zrembyscore(keys::STRIKES, "-inf", now.saturating_sub(STRIKE_LIFE).as_millis() as u64)
        .ignore_errors()
        .exec(redis)?;
    let began = Instant::now();
    while LAPSED_SLOTS.key(crate::features::limits::keys::LAPSING).invoke(redis)? && began.elapsed() < LONGEST_TRIM {}
    Ok(())
}
