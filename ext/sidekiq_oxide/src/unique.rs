//! `Native::Unique`

use magnus::{Error, Module, Object, RModule, RString, Ruby, function};
use oxide::features::unique;

use crate::convert;
use crate::fetcher::Fetcher;

/// Asks Redis whether a unique job may run. It may not while a twin does.
fn take_turn(
    ruby: &Ruby,
    fetcher: &Fetcher,
    token: u64,
    name: RString,
    life: f64,
    ends_lock: bool,
) -> Result<bool, Error> {
    fetcher.record(ruby, token, |worker| unique::turn(worker.fetcher(), &convert::bytes(name), life, ends_lock))
}

pub fn define(native: RModule) -> Result<(), Error> {
    let module = native.define_module("Unique")?;
    module.define_singleton_method("take_turn", function!(take_turn, 5))
}
