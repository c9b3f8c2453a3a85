//! `Native::Debounce`

use magnus::{Error, Module, Object, RModule, RString, Ruby, function};
use oxide::features::debounce;

use crate::convert;
use crate::fetcher::Fetcher;

/// Asks Redis whether a debounced job may run.
fn take_turn(ruby: &Ruby, fetcher: &Fetcher, token: u64, mark: RString) -> Result<bool, Error> {
    fetcher.record(ruby, token, |_| debounce::turn(&convert::bytes(mark)))
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_module("Debounce")?.define_singleton_method("take_turn", function!(take_turn, 3))
}
