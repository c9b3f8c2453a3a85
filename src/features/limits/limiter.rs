//! `Sidekiq::Oxide::Limiter`: a semaphore for a block of code. Its slots belong to no job, so each lapses by time.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::keys;
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::store::{Pool, Script, script};

static ACQUIRE: Script = script!("lua/slots.lua", "lua/limiter.lua");
static CHARGE: Script = script!("lua/slots.lua", "lua/limiter_rate.lua");
static RELEASE: Script = script!("lua/limiter_release.lua");
static BOOK: Script = script!("lua/slots.lua", "lua/limiter_booking.lua");
static CONFIRM: Script = script!("lua/limiter_confirmation.lua");

/// A blocked read cannot be interrupted, so it is kept short.
const BLOCK: Duration = Duration::from_millis(100);
/// Redis checks its timeouts ten times a second, so the end of a wait is polled instead.
const LAST_STRETCH: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(10);

/// What a limiter allows.
#[derive(Deserialize)]
pub struct Limiter {
    /// `concurrent`, `window`, `bucket` or `leaky`, as `limiter_rate.lua` reads it.
    kind: String,
    name: String,
    size: u32,
    /// The longest that a slot stays taken.
    span: Seconds,
}

impl Limiter {
    /// Takes slots under the name `token`. If there is no room within the timeout, or the waker is interrupted, it
    /// returns how long it may be until there is. A rate knows that at once, and does not wait in vain.
    pub fn acquire(
        &self,
        pool: &Pool,
        token: &str,
        used: u32,
        timeout: Duration,
        waker: &Waker,
    ) -> Result<Option<Duration>> {
        let began = Instant::now();
        let mut script = if self.is_concurrent() { &ACQUIRE } else { &CHARGE }.key(self.key("slots"));
        script.key(self.key("charges"));
        script.arg(&self.kind).arg(self.size).arg(milliseconds(self.span.0)).arg(used).arg(token);
        loop {
            let room_in = Duration::from_millis(pool.run(|redis| script.invoke(redis))?);
            let left = timeout.saturating_sub(began.elapsed());
            if room_in.is_zero() {
                return Ok(None);
            } else if left.is_zero() || (!self.is_concurrent() && room_in > left) {
                return Ok(Some(room_in));
            } else if !self.is_concurrent() {
                waker.pause(room_in);
            } else if left > LAST_STRETCH && pool.has_room_to_block() {
                pool.run(|redis| redis::cmd("BRPOP").arg(self.key("freed")).arg(BLOCK.as_secs_f64()).exec(redis))?;
            } else {
                waker.pause(POLL.min(left));
            }
            if waker.interrupted() {
                return Ok(Some(Duration::ZERO));
            }
        }
    }

    /// Frees a concurrent limiter's slot. One that has lapsed, or was never taken, is left alone.
    pub fn release(&self, pool: &Pool, token: &str) -> Result<()> {
        pool.run(|redis| RELEASE.key(&[self.key("slots"), self.key("freed")]).arg(token).invoke(redis))
    }

    /// When a job that a rate has refused should come back, so that each finds room, and the booking to confirm.
    pub fn book(&self, pool: &Pool, used: u32, room_in: Duration) -> Result<(Duration, String)> {
        let length = self.span.0.mul_f64(f64::from(used) / f64::from(self.size.max(1)));
        let mut script = BOOK.key(self.key("bookings"));
        script.key(keys::SCHEDULE).arg(milliseconds(room_in)).arg(milliseconds(length)).arg(rand::random::<u64>());
        let (wait, booking) = pool.run(|redis| script.invoke(redis))?;
        Ok((Duration::from_millis(wait), booking))
    }

    /// From now on the booking lasts as long as `schedule` has a job with this score.
    pub fn confirm_booking(&self, pool: &Pool, booking: &str, score: f64) -> Result<()> {
        pool.run(|redis| CONFIRM.key(self.key("bookings")).arg(booking).arg(score).invoke(redis))
    }

    fn is_concurrent(&self) -> bool {
        self.kind == "concurrent"
    }

    /// Callers of one concurrent limiter may differ in their `lock_timeout`, but rates of two spans are two limiters.
    fn key(&self, part: &str) -> String {
        let span = if self.is_concurrent() { 0 } else { milliseconds(self.span.0) };
        format!("{}{part}:{}/{span}/{}", keys::LIMITER_PREFIX, self.kind, self.name)
    }
}

fn milliseconds(duration: Duration) -> u64 {
    (duration.as_micros().div_ceil(1000) as u64).max(1)
}
