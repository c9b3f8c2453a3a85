//! `Native::Watchdog`

use std::sync::Arc;

use magnus::{Error, Module, Object, RModule, RString, Ruby, function, method};
use oxide::features::running::{StopStep, fleet};

use crate::convert::{bytes, duration, from_json, text, to_json};
use crate::fork::Owned;
use crate::gvl;
use crate::pool::Pool;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Watchdog")]
pub struct Watchdog(Owned<Arc<oxide::features::running::Watchdog>>);

impl Watchdog {
    pub fn new(watchdog: Arc<oxide::features::running::Watchdog>) -> Self {
        Self(Owned::new(watchdog))
    }

    fn adopt(ruby: &Ruby, this: &Self, queue: RString, payload: RString) -> Result<u64, Error> {
        this.0.run(ruby, |watchdog| watchdog.adopt(text(queue), bytes(payload)))
    }

    fn forget(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.forget(token))
    }

    fn start_clock(ruby: &Ruby, this: &Self, token: u64, max_runtime: f64) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.start_clock(token, duration(max_runtime)))
    }

    fn stop_clock(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.stop_clock(token))
    }

    fn is_cancelled(ruby: &Ruby, this: &Self, token: u64) -> Result<bool, Error> {
        this.0.run(ruby, |watchdog| watchdog.is_cancelled(token))
    }

    /// Waits up to a second for orders, and returns them as a JSON array.
    fn next_orders(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        this.0.with(ruby, |watchdog| gvl::let_go(ruby, |waker| watchdog.await_orders(waker)))?;
        to_json(ruby, &this.0.run(ruby, |watchdog| watchdog.take_orders())?)
    }

    fn confirm_flag(ruby: &Ruby, this: &Self, token: u64, cooperates: bool) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.confirm(token, StopStep::Flag, cooperates))
    }

    fn confirm_raise(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.confirm(token, StopStep::Raise, false))
    }

    fn confirm_class(ruby: &Ruby, this: &Self, name: String, is_there: bool) -> Result<(), Error> {
        this.0.run(ruby, |watchdog| watchdog.confirm_class(name, is_there))
    }

    fn give_backtraces(ruby: &Ruby, this: &Self, backtraces: String) -> Result<(), Error> {
        let backtraces = from_json(ruby, &backtraces)?;
        this.0.run(ruby, |watchdog| watchdog.give_backtraces(backtraces))
    }
}

fn running_jobs(ruby: &Ruby, pool: &Pool, jid: Option<RString>, backtrace: bool) -> Result<String, Error> {
    let jid = jid.map(text);
    to_json(ruby, &pool.call(ruby, |pool, waker| fleet::list(pool, jid, backtrace, waker))?)
}

fn cancel_running_job(ruby: &Ruby, pool: &Pool, jid: RString) -> Result<bool, Error> {
    let jid = text(jid);
    pool.call(ruby, |pool, waker| fleet::cancel(pool, jid, waker))
}

fn workers_have_class(ruby: &Ruby, pool: &Pool, name: String) -> Result<bool, Error> {
    pool.call(ruby, |pool, waker| fleet::has_class(pool, name, waker))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Watchdog", ruby.class_object())?;
    class.define_singleton_method("running_jobs", function!(running_jobs, 3))?;
    class.define_singleton_method("cancel_running_job", function!(cancel_running_job, 2))?;
    class.define_singleton_method("workers_have_class?", function!(workers_have_class, 2))?;
    class.define_method("confirm_class", method!(Watchdog::confirm_class, 2))?;
    class.define_method("adopt", method!(Watchdog::adopt, 2))?;
    class.define_method("forget", method!(Watchdog::forget, 1))?;
    class.define_method("start_clock", method!(Watchdog::start_clock, 2))?;
    class.define_method("stop_clock", method!(Watchdog::stop_clock, 1))?;
    class.define_method("cancelled?", method!(Watchdog::is_cancelled, 1))?;
    class.define_method("next_orders", method!(Watchdog::next_orders, 0))?;
    class.define_method("confirm_flag", method!(Watchdog::confirm_flag, 2))?;
    class.define_method("confirm_raise", method!(Watchdog::confirm_raise, 1))?;
    class.define_method("give_backtraces", method!(Watchdog::give_backtraces, 1))
}
