//! `Sidekiq::Oxide::Limiter`: a semaphore for a block of code. Its slots belong to no job, so each lapses by time.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::keys;
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::store::{Pool, args, scripts};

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
        let (slots, size, span) = (self.key("slots"), self.size, milliseconds(self.span.0));
        let (script, arguments) = if self.is_concurrent() {
            (&scripts::limits::LIMITER_ACQUIRE, args! { slots, size, lock_timeout: span, token })
        } else {
            let charges = self.key("charges");
            (&scripts::limits::LIMITER_RATE, args! { slots, charges, kind: &self.kind, size, span, used, token })
        };
        loop {
            let room_in = Duration::from_millis(pool.run(|redis| script.invoke(redis, &arguments))?);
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
    pub fn free(&self, pool: &Pool, token: &str) -> Result<()> {
        let arguments = args! { slots: self.key("slots"), freed: self.key("freed"), token };
        pool.run(|redis| scripts::limits::LIMITER_FREE.invoke(redis, &arguments))
    }

    /// When a job that a rate has refused should come back, so that each finds room, and the booking to confirm.
    pub fn book(&self, pool: &Pool, used: u32, room_in: Duration) -> Result<(Duration, String)> {
        let length = self.span.0.mul_f64(f64::from(used) / f64::from(self.size.max(1)));
        let (wait, length, token) = (milliseconds(room_in), milliseconds(length), rand::random::<u64>());
        let arguments = args! { bookings: self.key("bookings"), wait, length, token };
        let (wait, booking) = pool.run(|redis| scripts::limits::LIMITER_BOOKING.invoke(redis, &arguments))?;
        Ok((Duration::from_millis(wait), booking))
    }

    /// From now on the booking lasts as long as `schedule` has a job with this score.
    pub fn confirm_booking(&self, pool: &Pool, booking: &str, score: f64) -> Result<()> {
        let arguments = args! { bookings: self.key("bookings"), booking, score };
        pool.run(|redis| scripts::limits::LIMITER_CONFIRMATION.invoke(redis, &arguments))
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
