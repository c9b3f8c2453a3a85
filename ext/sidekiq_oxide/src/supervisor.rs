//! `Native::Supervisor`

use std::cell::RefCell;
use std::num::NonZero;

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::features::supervisor;

use crate::convert::{checked, duration, from_json, raise, to_json};
use crate::fork::guarded;
use crate::gvl;
use crate::process::Process;

/// Only the main thread uses it. Unlike most classes it crosses a fork, which is safe as it has no threads.
#[magnus::wrap(class = "Sidekiq::Oxide::Native::Supervisor")]
struct Supervisor(RefCell<Option<supervisor::Supervisor>>);

impl Supervisor {
    fn new(ruby: &Ruby, settings: String) -> Result<Self, Error> {
        guarded(ruby, || Ok(Self(RefCell::new(Some(supervisor::Supervisor::new(from_json(ruby, &settings)?))))))
    }

    fn next_step(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        let step = this.with(ruby, |supervisor| gvl::let_go_for_system_call(ruby, || supervisor.next_step()))??;
        step.map(|step| to_json(ruby, &step)).transpose()
    }

    fn forked(ruby: &Ruby, this: &Self, pid: i32) -> Result<(), Error> {
        this.with(ruby, |supervisor| supervisor.forked(Ok(pid)))
    }

    fn fork_failed(ruby: &Ruby, this: &Self, cause: String) -> Result<(), Error> {
        this.with(ruby, |supervisor| supervisor.forked(Err(cause)))
    }

    fn become_worker(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        guarded(ruby, || checked(ruby, this.0.take().ok_or_else(|| is_worker(ruby))?.become_worker()))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, supervisor::Supervisor::stop)
    }

    fn quiet(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, supervisor::Supervisor::quiet)
    }

    fn forward(ruby: &Ruby, this: &Self, signal: i32) -> Result<(), Error> {
        this.with(ruby, |supervisor| supervisor.forward(signal))
    }

    fn with<R>(&self, ruby: &Ruby, call: impl FnOnce(&mut supervisor::Supervisor) -> R) -> Result<R, Error> {
        guarded(ruby, || self.0.borrow_mut().as_mut().map(call).ok_or_else(|| is_worker(ruby)))
    }
}

fn is_worker(ruby: &Ruby) -> Error {
    raise(ruby, "Error", "this process is a worker".into())
}

/// Follows the container's CPU quota, rounded down, and the process's affinity.
fn available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

fn stop_threads(ruby: &Ruby, process: &Process, timeout: f64) -> Result<bool, Error> {
    process.0.with(ruby, |process| gvl::let_go_for_system_call(ruby, || process.stop_threads(duration(timeout))))
}

fn register(ruby: &Ruby, identity: String, redis: String) -> Result<(), Error> {
    guarded(ruby, || gvl::let_go(ruby, |_| supervisor::register(identity, redis)))
}

fn report_drain(ruby: &Ruby, all: bool) -> Result<(), Error> {
    guarded(ruby, || gvl::let_go(ruby, |_| supervisor::report_drain(all)))
}

fn report_retired(ruby: &Ruby) -> Result<(), Error> {
    guarded(ruby, || gvl::let_go(ruby, |_| supervisor::report_retired()))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Supervisor", ruby.class_object())?;
    class.define_singleton_method("available_cores", function!(available_cores, 0))?;
    class.define_singleton_method("forbid_threads", function!(oxide::core::store::forbid_threads, 0))?;
    class.define_singleton_method("allow_threads", function!(oxide::core::store::allow_threads, 0))?;
    class.define_singleton_method("stop_threads", function!(stop_threads, 2))?;
    class.define_singleton_method("supervised?", function!(supervisor::is_supervised, 0))?;
    class.define_singleton_method("register", function!(register, 2))?;
    class.define_singleton_method("report_drain", function!(report_drain, 1))?;
    class.define_singleton_method("must_retire?", function!(supervisor::must_retire, 0))?;
    class.define_singleton_method("report_retired", function!(report_retired, 0))?;
    class.define_singleton_method("new", function!(Supervisor::new, 1))?;
    class.define_method("next_step", method!(Supervisor::next_step, 0))?;
    class.define_method("forked", method!(Supervisor::forked, 1))?;
    class.define_method("fork_failed", method!(Supervisor::fork_failed, 1))?;
    class.define_method("become_worker", method!(Supervisor::become_worker, 0))?;
    class.define_method("stop", method!(Supervisor::stop, 0))?;
    class.define_method("quiet", method!(Supervisor::quiet, 0))?;
    class.define_method("forward", method!(Supervisor::forward, 1))
}
