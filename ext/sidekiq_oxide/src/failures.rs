//! `Native::Selection`

use std::sync::{Mutex, PoisonError};

use magnus::{Error, Module, Object, RArray, RModule, Ruby, function, method};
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

    fn tally(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        let tally = this.0.run(ruby, |selection| selection.lock().unwrap_or_else(PoisonError::into_inner).tally())?;
        to_json(ruby, &tally)
    }

    fn discard_next(ruby: &Ruby, this: &Self, pool: &Pool) -> Result<RArray, Error> {
        let discarded = this.step(ruby, pool, failures::Selection::discard_next)?;
        ruby.ary_try_from_iter(discarded.iter().map(|entry| convert::payload(ruby, entry)))
    }

    fn read_next(ruby: &Ruby, this: &Self, pool: &Pool) -> Result<RArray, Error> {
        let page = this.step(ruby, pool, failures::Selection::read_next)?;
        ruby.ary_try_from_iter(page.iter().map(|(set, entry)| Ok((*set, convert::payload(ruby, entry)?))))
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
fn summarize(ruby: &Ruby, pool: &Pool) -> Result<String, Error> {
    to_json(ruby, &pool.call(ruby, failures::summarize)?)
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Selection", ruby.class_object())?;
    class.define_singleton_method("summarize", function!(summarize, 1))?;
    class.define_singleton_method("find", function!(Selection::find, 2))?;
    class.define_method("tally", method!(Selection::tally, 0))?;
    class.define_method("discard_next", method!(Selection::discard_next, 1))?;
    class.define_method("read_next", method!(Selection::read_next, 1))?;
    class.define_method("retry_next", method!(Selection::retry_next, 2))?;
    class.define_method("commit", method!(Selection::commit, 2))
}
