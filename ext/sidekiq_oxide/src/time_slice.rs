//! `Native::TimeSlices`
//!
//! Ruby 3.2 has no such class. Its postponed jobs lie in a buffer that only the thread with the GVL can safely add to.

use magnus::rb_sys::AsRawValue;
use magnus::typed_data::Obj;
use magnus::value::ReprValue;
use magnus::{DataTypeFunctions, Error, Module, Object, RArray, RModule, Ruby, TypedData, function, gc, method};

use crate::convert::{checked, duration};
use crate::gvl_hooks;
use crate::process::Process;

#[derive(TypedData)]
#[magnus(class = "Sidekiq::Oxide::Native::TimeSlices", mark, free_immediately)]
struct TimeSlices(&'static oxide::features::time_slice::TimeSlices);

impl TimeSlices {
    /// Without a slice, it only follows the GVL. Nil if a slice needs a postponed job, and Ruby has none to spare.
    fn start(ruby: &Ruby, process: &Process, slice: Option<f64>) -> Result<Option<Obj<Self>>, Error> {
        let slicing = slice.and_then(|slice| Some((duration(slice), gvl_hooks::interrupter(ruby)?)));
        if slice.is_some() && slicing.is_none() {
            return Ok(None);
        }
        gvl_hooks::add(ruby);
        let started = process.0.with(ruby, |process| {
            checked(ruby, oxide::features::time_slice::TimeSlices::start(&process.readings.diagnostics, slicing))
                .map(Some)
        })?;
        let Some(slices) = started else { return Ok(None) };
        let this = ruby.obj_wrap(Self(Box::leak(Box::new(slices))));
        ruby.gc_register_mark_object(this);
        let threads: RArray = ruby.class_thread().funcall("list", ())?;
        gvl_hooks::connect(this.0, threads.into_iter().map(AsRawValue::as_raw));
        Ok(Some(this))
    }

    /// Does nothing in a forked child.
    fn stop(&self) {
        gvl_hooks::disconnect(self.0);
    }
}

impl DataTypeFunctions for TimeSlices {
    /// To interrupt, Ruby looks up the running fiber and then writes to it. If the timer thread stalled between the
    /// two, that fiber could end and be freed. This object has no write barrier, so every collection marks it before it
    /// frees such a fiber, and waiting here rules that out.
    fn mark(&self, _: &gc::Marker) {
        gvl_hooks::with_running(oxide::features::time_slice::TimeSlices::await_interrupt);
    }
}

/// Ruby drops the object as it exits, just before it frees the VM that an interrupt would write to.
impl Drop for TimeSlices {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("TimeSlices", ruby.class_object())?;
    class.define_singleton_method("add_hooks", function!(gvl_hooks::add, 0))?;
    class.define_singleton_method("start", function!(TimeSlices::start, 2))?;
    class.define_method("stop", method!(TimeSlices::stop, 0))
}
