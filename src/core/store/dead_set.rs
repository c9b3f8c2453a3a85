//! Sidekiq's limits on its dead set, for the scripts that add to it.

use serde::Deserialize;

use crate::core::runtime::clock;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct DeadSetLimits {
    /// Sidekiq's `dead_timeout_in_seconds`.
    timeout: f64,
    /// Sidekiq's `dead_max_jobs`.
    max_jobs: i64,
}

impl DeadSetLimits {
    /// The arguments of `trim` in `dead_set.lua`.
    pub fn arguments(&self) -> (f64, i64) {
        (clock::now() - self.timeout, self.max_jobs.saturating_neg())
    }
}
