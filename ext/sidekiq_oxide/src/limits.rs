//! `Native::Limits`

use magnus::{Error, Module, Object, RModule, Ruby, function};
use oxide::core::fetch::WaitListAccess;
use oxide::features::limits;

use crate::convert;
use crate::fetcher::Fetcher;

fn add_rules(ruby: &Ruby, fetcher: &Fetcher, rules: String) -> Result<(), Error> {
    let rules = convert::from_json(ruby, &rules)?;
    fetcher.0.run(ruby, |worker| worker.limits.add_rules(worker.fetcher(), &rules))
}

fn wait_list(ruby: &Ruby, fetcher: &Fetcher, token: u64) -> Result<Option<String>, Error> {
    fetcher.0.run(ruby, |worker| WaitListAccess(worker.fetcher()).list_of(token))
}

/// Asks Redis for the slots of a wait list that the job did not come through.
fn take_slots(ruby: &Ruby, fetcher: &Fetcher, token: u64, list: String) -> Result<bool, Error> {
    fetcher.record(ruby, token, |_| WaitListAccess::step_for_slots(list))
}

fn note_rate_start(ruby: &Ruby, fetcher: &Fetcher, token: u64) -> Result<(), Error> {
    fetcher.0.run(ruby, |worker| limits::note_rate_start(worker.fetcher(), token))
}

pub fn define(native: RModule) -> Result<(), Error> {
    let module = native.define_module("Limits")?;
    module.define_singleton_method("add_rules", function!(add_rules, 2))?;
    module.define_singleton_method("wait_list", function!(wait_list, 2))?;
    module.define_singleton_method("take_slots", function!(take_slots, 3))?;
    module.define_singleton_method("note_rate_start", function!(note_rate_start, 2))
}
