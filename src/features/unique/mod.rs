//! `sidekiq_options unique_for:`
//!
//! A job's lock is taken in the script that pushes it, and ends in the script that settles it. So there is never one
//! without the other, and nothing needs reaping. Its expiry is for jobs that stock Sidekiq runs or deletes.
//!
//! The lock decides which pushes are dropped. Twins that exist all the same run one at a time, by `turn.lua`.

use std::time::Duration;

use crate::core::payload::Payload;
use crate::features::telemetry::readings::Readings;

/// A push with locks, as `src/core/push/push.lua` reads it. Ruby sends this on Sidekiq's own connection, to whichever Redis
/// that is. It has no prelude, so a full Redis refuses it as it does any push.
pub const PUSH_SCRIPT: &str =
    concat!(include_str!("lock.lua"), include_str!("../../core/push/push.lua"), include_str!("push.lua"));

/// Changes the lock of a job that is in no working set. Ruby sends it in the same way.
pub const EDIT_SCRIPT: &str = concat!(include_str!("lock.lua"), include_str!("edit.lua"));

/// A job's lock, and how long it is to last from now. Zero ends it.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// As the job carries it.
    pub name: String,
    /// Its new life.
    pub life: Duration,
}

impl Lock {
    pub(crate) fn milliseconds(&self) -> u64 {
        self.life.as_micros().div_ceil(1000) as u64
    }
}

/// A unique job's request to run, which Redis refuses while a twin does.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    /// The job's lock. The turn lasts as long.
    pub lock: Lock,
    /// For `unique_until: :start`.
    pub ends_lock: bool,
}

/// Counts a job that was dropped after its push had returned, where Ruby does not hear of it.
pub(crate) fn count_duplicate(readings: &Readings, payload: &[u8]) {
    let Some(job) = Payload::read(payload) else { return };
    let class = job.get::<String>("wrapped").or_else(|| job.get("class")).unwrap_or_default();
    readings.jobs.count_duplicate(&job.get::<String>("queue").unwrap_or_default(), &class);
}
