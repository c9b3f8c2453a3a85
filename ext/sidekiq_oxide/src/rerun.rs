//! `Native::Rerun`

use magnus::{Error, Module, Object, RModule, Ruby, function};
use oxide::features::rerun;

use crate::fetcher::Fetcher;

/// Tells Redis that a job with `rerun: false` is starting.
fn record_start(ruby: &Ruby, fetcher: &Fetcher, token: u64) -> Result<bool, Error> {
    fetcher.record(ruby, token, |_| rerun::start_once())
}

pub fn define(native: RModule) -> Result<(), Error> {
    let module = native.define_module("Rerun")?;
    module.define_singleton_method("record_start", function!(record_start, 2))
}
