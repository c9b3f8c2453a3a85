//! `Native::Fleet`

use magnus::{Error, Module, Object, RModule, Ruby, function};
use oxide::features::telemetry::costs::fleet::FleetCosts;
use oxide::fleet;

use crate::convert::to_json;
use crate::pool::Pool;

fn status(ruby: &Ruby, pool: &Pool) -> Result<String, Error> {
    to_json(ruby, &pool.call(ruby, |pool, _| fleet::status(pool).map(Some))?)
}

fn recover(ruby: &Ruby, pool: &Pool) -> Result<String, Error> {
    to_json(ruby, &pool.call(ruby, fleet::recover)?)
}

fn costs(ruby: &Ruby, pool: &Pool) -> Result<String, Error> {
    to_json(ruby, &pool.call(ruby, |pool, _| FleetCosts::read(pool))?)
}

pub fn define(native: RModule) -> Result<(), Error> {
    let module = native.define_module("Fleet")?;
    module.define_singleton_method("status", function!(status, 1))?;
    module.define_singleton_method("recover", function!(recover, 1))?;
    module.define_singleton_method("costs", function!(costs, 1))
}
