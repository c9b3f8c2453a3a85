//! `Native::Classifier`

use magnus::{Error, Module, RArray, RModule, Ruby, method};

use crate::fork::Owned;
use crate::{convert, gvl};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Classifier")]
pub struct Classifier(Owned<oxide::features::limits::Classifier>);

impl Classifier {
    pub fn new(classifier: oxide::features::limits::Classifier) -> Self {
        Self(Owned::new(classifier))
    }

    /// Waits some seconds for the payloads of jobs that need their keys.
    fn next_batch(ruby: &Ruby, this: &Self) -> Result<RArray, Error> {
        let batch = this.0.with(ruby, |classifier| gvl::let_go(ruby, |waker| classifier.next_batch(waker)))?;
        ruby.ary_try_from_iter(batch.iter().map(|payload| convert::payload(ruby, payload)))
    }

    fn queue(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.0.run(ruby, oxide::features::limits::Classifier::queue)
    }

    /// Takes the wait lists of the batch's first jobs.
    fn commit(ruby: &Ruby, this: &Self, lists: Vec<String>) -> Result<(), Error> {
        this.0.with(ruby, |classifier| gvl::let_go(ruby, |_| classifier.commit(&lists)))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Classifier", ruby.class_object())?;
    class.define_method("next_batch", method!(Classifier::next_batch, 0))?;
    class.define_method("queue", method!(Classifier::queue, 0))?;
    class.define_method("commit", method!(Classifier::commit, 1))
}
