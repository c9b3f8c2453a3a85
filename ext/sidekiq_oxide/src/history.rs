//! `Native::HistoryReading`

use std::sync::{Mutex, PoisonError};

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::features::history::Reading;

use crate::convert::from_json;
use crate::fork::Owned;
use crate::pool::Pool;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::HistoryReading")]
struct HistoryReading(Owned<Mutex<Reading>>);

impl HistoryReading {
    fn new(ruby: &Ruby, query: String) -> Result<Self, Error> {
        Ok(Self(Owned::new(Mutex::new(Reading::new(from_json(ruby, &query)?)))))
    }

    fn next_lines(ruby: &Ruby, this: &Self, pool: &Pool) -> Result<Option<Vec<String>>, Error> {
        this.0.with(ruby, |reading| {
            pool.call(ruby, |pool, _| reading.lock().unwrap_or_else(PoisonError::into_inner).next_lines(pool))
        })
    }

    fn is_forgotten(ruby: &Ruby, this: &Self, pool: &Pool) -> Result<bool, Error> {
        this.0.with(ruby, |reading| {
            pool.call(ruby, |pool, _| reading.lock().unwrap_or_else(PoisonError::into_inner).is_forgotten(pool))
        })
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("HistoryReading", ruby.class_object())?;
    class.define_singleton_method("new", function!(HistoryReading::new, 1))?;
    class.define_method("next_lines", method!(HistoryReading::next_lines, 1))?;
    class.define_method("forgotten?", method!(HistoryReading::is_forgotten, 1))
}
