//! `Native::Selection`

use std::sync::{Mutex, PoisonError};

use magnus::{Error, Module, Object, RArray, RModule, RString, Ruby, function, method};
use oxide::core::runtime::Waker;
use oxide::features::failures;
use oxide::features::schedule::SchedulerSettings;

use crate::convert::{self, from_json, to_json};
use crate::effects;
use crate::fork::Owned;
use crate::pool::Pool;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Selection")]
struct Selection(Owned<Mutex<failures::Selection>>);

impl Selection {
    /// Nil if this thread was interrupted.
    fn find(ruby: &Ruby, pool: &Pool, filter: String) -> Result<Option<Self>, Error> {
        let filter = from_json(ruby, &filter)?;
        let selection = pool.call(ruby, |pool, waker| failures::Selection::new(pool, &filter, waker))?;
        Ok(selection.map(|selection| Self(Owned::new(Mutex::new(selection)))))
    }

    /// Nil if this thread was interrupted.
    fn load(ruby: &Ruby, pool: &Pool, dump: RString) -> Result<Option<Self>, Error> {
        let dump = convert::bytes(dump);
        let selection = pool.call(ruby, |pool, _| failures::Selection::load(pool, &dump).map(Some))?;
        Ok(selection.map(|selection| Self(Owned::new(Mutex::new(selection)))))
    }

    fn dump(ruby: &Ruby, this: &Self) -> Result<RString, Error> {
        let dump = this.0.run(ruby, |selection| selection.lock().unwrap_or_else(PoisonError::into_inner).dump())?;
        Ok(ruby.str_from_slice(&dump))
    }

    fn tally(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        let tally = this.0.run(ruby, |selection| selection.lock().unwrap_or_else(PoisonError::into_inner).tally())?;
        to_json(ruby, &tally)
    }

    fn discard_next(ruby: &Ruby, this: &Self, pool: &Pool, leave_entries: bool) -> Result<(RArray, RArray), Error> {
        let (discarded, left) =
            this.step(ruby, pool, |selection, pool, waker| selection.discard_next(pool, leave_entries, waker))?;
        Ok((
            ruby.ary_try_from_iter(discarded.iter().map(|entry| convert::payload(ruby, entry)))?,
            ruby.ary_try_from_iter(
                left.iter().map(|(set, entry)| convert::payload(ruby, entry).map(|entry| (*set, entry))),
            )?,
        ))
    }

    fn retry_next(ruby: &Ruby, this: &Self, pool: &Pool, settings: String) -> Result<RArray, Error> {
        let settings: SchedulerSettings = from_json(ruby, &settings)?;
        let claimed = this.step(ruby, pool, |selection, pool, waker| selection.retry_next(pool, &settings, waker))?;
        ruby.ary_try_from_iter(claimed.iter().map(|entry| convert::payload(ruby, entry)))
    }

    /// Takes each claimed entry's writes, or nil for one that stays.
    fn commit(ruby: &Ruby, this: &Self, pool: &Pool, pushed: RArray) -> Result<(), Error> {
        let pushed = effects::pushed(pushed)?;
        this.step(ruby, pool, |selection, pool, _| selection.commit(pool, pushed))
    }

    fn step<R: Default + Send>(
        &self,
        ruby: &Ruby,
        pool: &Pool,
        step: impl FnOnce(&mut failures::Selection, &oxide::core::store::Pool, &Waker) -> oxide::core::error::Result<R>
        + Send,
    ) -> Result<R, Error> {
        self.0.with(ruby, |selection| {
            pool.call(ruby, |pool, waker| {
                step(&mut selection.lock().unwrap_or_else(PoisonError::into_inner), pool, waker)
            })
        })
    }
}

/// JSON's null if this thread was interrupted.
fn summarize(ruby: &Ruby, pool: &Pool, filter: String, text: String) -> Result<String, Error> {
    let filter = from_json(ruby, &filter)?;
    to_json(ruby, &pool.call(ruby, |pool, waker| failures::summarize(pool, &filter, &text, waker))?)
}

/// JSON's null if this thread was interrupted.
fn details(ruby: &Ruby, pool: &Pool, filter: String, text: String) -> Result<String, Error> {
    let filter = from_json(ruby, &filter)?;
    to_json(ruby, &pool.call(ruby, |pool, waker| failures::details(pool, &filter, &text, waker))?)
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Selection", ruby.class_object())?;
    class.define_singleton_method("summarize", function!(summarize, 3))?;
    class.define_singleton_method("details", function!(details, 3))?;
    class.define_singleton_method("load", function!(Selection::load, 2))?;
    class.define_singleton_method("find", function!(Selection::find, 2))?;
    class.define_method("tally", method!(Selection::tally, 0))?;
    class.define_method("discard_next", method!(Selection::discard_next, 2))?;
    class.define_method("dump", method!(Selection::dump, 0))?;
    class.define_method("retry_next", method!(Selection::retry_next, 2))?;
    class.define_method("commit", method!(Selection::commit, 2))
}
