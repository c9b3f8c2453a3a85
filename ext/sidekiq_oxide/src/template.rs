//! `Native::Template`

use std::cell::RefCell;

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::features::supervisor;

use crate::convert::{checked, raise, to_json};
use crate::fork::guarded;
use crate::gvl;

/// Only the main thread uses it. It crosses forks, which is safe as it has no threads.
#[magnus::wrap(class = "Sidekiq::Oxide::Native::Template")]
struct Template(RefCell<Option<supervisor::Template>>);

impl Template {
    fn claim(ruby: &Ruby) -> Result<Option<Self>, Error> {
        let template = guarded(ruby, || gvl::let_go(ruby, |_| supervisor::Template::claim()))?;
        Ok(template.map(|template| Self(RefCell::new(Some(template)))))
    }

    fn descriptor(ruby: &Ruby, this: &Self) -> Result<i32, Error> {
        this.with(ruby, |template| template.descriptor())
    }

    fn announce(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.with(ruby, |template| template.announce())
    }

    fn report_ready(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |template| template.report_ready())
    }

    fn next_step(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        let step = this.with(ruby, |template| gvl::let_go_for_system_call(ruby, || template.next_step()))??;
        step.map(|step| to_json(ruby, &step)).transpose()
    }

    fn forked(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, supervisor::Template::forked)
    }

    fn become_worker(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        guarded(ruby, || checked(ruby, this.0.take().ok_or_else(|| is_closed(ruby))?.become_worker()))
    }

    fn close(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        guarded(ruby, || checked(ruby, this.0.take().ok_or_else(|| is_closed(ruby))?.close()))
    }

    fn with<R>(&self, ruby: &Ruby, call: impl FnOnce(&mut supervisor::Template) -> R) -> Result<R, Error> {
        guarded(ruby, || self.0.borrow_mut().as_mut().map(call).ok_or_else(|| is_closed(ruby)))
    }
}

fn is_closed(ruby: &Ruby) -> Error {
    raise(ruby, "Error", "this process is no template".into())
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Template", ruby.class_object())?;
    class.define_singleton_method("claim", function!(Template::claim, 0))?;
    class.define_method("descriptor", method!(Template::descriptor, 0))?;
    class.define_method("announce", method!(Template::announce, 0))?;
    class.define_method("report_ready", method!(Template::report_ready, 0))?;
    class.define_method("next_step", method!(Template::next_step, 0))?;
    class.define_method("forked", method!(Template::forked, 0))?;
    class.define_method("become_worker", method!(Template::become_worker, 0))?;
    class.define_method("close", method!(Template::close, 0))
}
