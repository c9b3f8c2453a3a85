//! `Native::Limiter`

use magnus::{Error, Module, Object, RModule, Ruby, function};
use oxide::features::limits::limiter::Limiter;

use crate::convert::{duration, from_json};
use crate::pool::Pool;

/// Nil once it has the slots, or else the seconds until there may be room.
fn acquire(
    ruby: &Ruby,
    pool: &Pool,
    limiter: String,
    token: String,
    used: u32,
    timeout: f64,
) -> Result<Option<f64>, Error> {
    let limiter: Limiter = from_json(ruby, &limiter)?;
    let room_in = pool.call(ruby, |pool, waker| limiter.acquire(pool, &token, used, duration(timeout), waker))?;
    Ok(room_in.map(|room_in| room_in.as_secs_f64()))
}

fn free(ruby: &Ruby, pool: &Pool, limiter: String, token: String) -> Result<(), Error> {
    let limiter: Limiter = from_json(ruby, &limiter)?;
    pool.call(ruby, |pool, _| limiter.free(pool, &token))
}

fn book(ruby: &Ruby, pool: &Pool, limiter: String, used: u32, room_in: f64) -> Result<(f64, String), Error> {
    let limiter: Limiter = from_json(ruby, &limiter)?;
    let (wait, booking) = pool.call(ruby, |pool, _| limiter.book(pool, used, duration(room_in)))?;
    Ok((wait.as_secs_f64(), booking))
}

fn confirm_booking(ruby: &Ruby, pool: &Pool, limiter: String, booking: String, score: f64) -> Result<(), Error> {
    let limiter: Limiter = from_json(ruby, &limiter)?;
    pool.call(ruby, |pool, _| limiter.confirm_booking(pool, &booking, score))
}

pub fn define(native: RModule) -> Result<(), Error> {
    let module = native.define_module("Limiter")?;
    module.define_singleton_method("acquire", function!(acquire, 5))?;
    module.define_singleton_method("free", function!(free, 3))?;
    module.define_singleton_method("book", function!(book, 4))?;
    module.define_singleton_method("confirm_booking", function!(confirm_booking, 4))
}
