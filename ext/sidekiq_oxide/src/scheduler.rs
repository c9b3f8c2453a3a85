//! `Native::Scheduler`

use std::sync::Arc;

use magnus::{Error, Module, RArray, RModule, Ruby, method};
use oxide::features::schedule::RubyHandoff;

use crate::fork::Owned;
use crate::{convert, effects, gvl};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Scheduler")]
pub struct Scheduler(Owned<Arc<RubyHandoff>>);

impl Scheduler {
    pub fn new(handoff: Arc<RubyHandoff>) -> Self {
        Self(Owned::new(handoff))
    }

    /// Waits up to a second for due entries that need Ruby.
    fn next_batch(ruby: &Ruby, this: &Self) -> Result<RArray, Error> {
        let batch = this.0.with(ruby, |handoff| gvl::let_go(ruby, |waker| handoff.next_batch(waker)))?;
        ruby.ary_try_from_iter(batch.iter().map(|entry| convert::payload(ruby, entry)))
    }

    /// Takes each entry's writes, or nil for one that is to be tried again.
    fn finish_batch(ruby: &Ruby, this: &Self, pushed: RArray) -> Result<(), Error> {
        let pushed = effects::pushed(pushed)?;
        this.0.run(ruby, |handoff| handoff.finish(pushed))
    }

    /// Waits until Redis has those writes. False if it never will.
    fn await_commit(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.with(ruby, |handoff| gvl::until_answered(ruby, |waker| handoff.await_commit(waker)))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Scheduler", ruby.class_object())?;
    class.define_method("next_batch", method!(Scheduler::next_batch, 0))?;
    class.define_method("finish_batch", method!(Scheduler::finish_batch, 1))?;
    class.define_method("await_commit", method!(Scheduler::await_commit, 0))
}
