//! Whether cron is being polled, and for which files, as seen from a process that does not poll.

use std::collections::HashMap;

use redis::RedisResult;

use super::added::ADDED_FILE;
use super::keys;
use crate::core::store::Socket;

/// A version of the file counts as live for this many seconds after its last tick.
pub(super) const FILE_LIFE: f64 = 5.0;

pub(super) struct Liveness {
    /// Redis's time, which the pollers go by.
    pub now: f64,
    any_poller: bool,
    last_ticks: HashMap<String, f64>,
    latest_tick: f64,
}

impl Liveness {
    pub fn read(redis: &mut Socket) -> RedisResult<Self> {
        let mut pipe = redis::pipe();
        pipe.cmd("TIME").exists(keys::CRON_POLLED).zrange_withscores(keys::CRON_FILES, 0, -1);
        let ((seconds, micros), any_poller, files): ((f64, f64), bool, Vec<(String, _)>) = pipe.query(redis)?;
        let latest_tick = files.last().map_or(0.0, |(_, ticked)| *ticked);
        Ok(Self { now: seconds + micros / 1e6, any_poller, last_ticks: files.into_iter().collect(), latest_tick })
    }

    pub fn last_tick(&self, file: &str) -> f64 {
        self.last_ticks.get(file).copied().unwrap_or_default()
    }

    pub fn has_poller(&self, file: &str) -> bool {
        self.any_poller && (file == ADDED_FILE || self.latest_tick - self.last_tick(file) <= FILE_LIFE)
    }
}
