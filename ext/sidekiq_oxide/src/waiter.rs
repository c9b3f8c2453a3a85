//! `Native::Waiter`

use magnus::{Error, Module, Object, RModule, RString, Ruby, function};
use oxide::features::waiter;

use crate::convert::{duration, text};
use crate::pool::Pool;

fn notify(ruby: &Ruby, pool: &Pool, key: String, entry: RString, life: f64) -> Result<(), Error> {
    let entry = text(entry);
    pool.call(ruby, |pool, _| waiter::notify(pool, &key, &entry, duration(life)))
}

fn collect(
    ruby: &Ruby,
    pool: &Pool,
    key: String,
    cursor: Option<usize>,
    wanted: usize,
    timeout: f64,
) -> Result<(Option<usize>, Vec<String>), Error> {
    pool.call(ruby, |pool, waker| waiter::collect(pool, &key, cursor, wanted, duration(timeout), waker))
}

fn delete(ruby: &Ruby, pool: &Pool, key: String) -> Result<(), Error> {
    pool.call(ruby, |pool, _| waiter::delete(pool, &key))
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.const_set("WAITER_TTL", waiter::LIFE.as_secs())?;
    let module = native.define_module("Waiter")?;
    module.define_singleton_method("notify", function!(notify, 4))?;
    module.define_singleton_method("collect", function!(collect, 5))?;
    module.define_singleton_method("delete", function!(delete, 2))
}
