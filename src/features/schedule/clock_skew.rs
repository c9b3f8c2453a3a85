//! Compares this host's clock with Redis's.
//!
//! A job is due by the clock of the host that polls, as on stock. But where stock polls from every host, we elect one,
//! and a slow clock there would delay the whole fleet.

use std::time::{Duration, Instant};

use redis::RedisResult;

use crate::core::runtime::clock;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::Socket;

const TOLERATED_SECONDS: f64 = 2.0;
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct ClockSkew {
    checked: Option<Instant>,
    is_skewed: bool,
}

impl ClockSkew {
    /// Whether the two clocks differ too much, by a recent look. The start of that is logged.
    pub fn is_skewed(&mut self, redis: &mut Socket, diagnostics: &Diagnostics) -> RedisResult<bool> {
        if self.checked.is_some_and(|checked| checked.elapsed() < CHECK_INTERVAL) {
            return Ok(self.is_skewed);
        }
        let before = clock::now();
        let redis_now = redis.time()?;
        // Redis read its clock at some moment of the round trip, so only a time outside of that is a difference.
        let ahead = redis_now.clamp(before, clock::now().max(before)) - redis_now;
        self.checked = Some(Instant::now());

        let is_skewed = ahead.abs() > TOLERATED_SECONDS;
        if !std::mem::replace(&mut self.is_skewed, is_skewed) && is_skewed {
            diagnostics.report(Event::Warn(format!(
                "This host's clock is {:.0} s {} Redis's. It moves due jobs by its own clock, but not for the whole fleet",
                ahead.abs(),
                if ahead > 0.0 { "ahead of" } else { "behind" }
            )));
        }
        Ok(is_skewed)
    }
}
