//! `Native::Cron`

use std::sync::Arc;

use magnus::{Error, Module, Object, RArray, RModule, RString, Ruby, function, method};
use oxide::core::runtime::Waker;
use oxide::features::cron;
use oxide::features::cron::{ClaimedRun, Push, added, control};

use crate::convert::{checked, from_json, text, to_json};
use crate::fork::{Owned, guarded};
use crate::pool::Pool;
use crate::{effects, gvl};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Cron")]
pub struct Cron(Owned<Arc<cron::Cron>>);

impl Cron {
    pub fn new(cron: Arc<cron::Cron>) -> Self {
        Self(Owned::new(cron))
    }

    /// Whether the line has a zone of its own. Raises, with the cause, if it cannot be read.
    fn check_line(ruby: &Ruby, line: String, zone: Option<String>) -> Result<bool, Error> {
        guarded(ruby, || checked(ruby, cron::check_line(&line, zone.as_deref())))
    }

    /// The line's zone, or nil for one without a name; and its next occurrences there, as text.
    fn preview(
        ruby: &Ruby,
        line: String,
        zone: Option<String>,
        after: i64,
        count: usize,
    ) -> Result<(Option<String>, Vec<String>), Error> {
        guarded(ruby, || checked(ruby, cron::preview(&line, zone.as_deref(), after, count)))
    }

    /// The zone for lines that name none, or nil for a system zone without a name; and a warning, or nil.
    fn default_zone(
        ruby: &Ruby,
        tz: Option<RString>,
        rails_zone: Option<String>,
    ) -> Result<(Option<String>, Option<String>), Error> {
        guarded(ruby, || Ok(cron::default_zone(tz.map(text).as_deref(), rails_zone.as_deref())))
    }

    /// The JSON that the workers have registered about a class, or nil.
    fn registered_class(ruby: &Ruby, this: &Self, name: String) -> Result<Option<String>, Error> {
        this.call(ruby, |cron, _| cron.registered_class(&name))
    }

    /// The name and the fields, as JSON, of the added entry that had this position at the last tick.
    fn added_entry(ruby: &Ruby, this: &Self, entry: usize) -> Result<Option<(String, String)>, Error> {
        this.call(ruby, |cron, _| cron.added_entry(entry))
    }

    /// Claims what is due, as pairs of an entry's position and its occurrence.
    fn tick(ruby: &Ruby, this: &Self) -> Result<Vec<(usize, i64)>, Error> {
        let runs = this.call(ruby, |cron, _| cron.tick())?;
        Ok(runs.iter().map(|run| (run.entry, run.occurrence)).collect())
    }

    /// Writes a claimed run's push and closes it. Nil is a push that the app stopped.
    fn record(ruby: &Ruby, this: &Self, entry: usize, occurrence: i64, writes: Option<RArray>) -> Result<(), Error> {
        let push = writes.map(effects::writes).transpose()?.map_or(Push::Stopped, Push::Made);
        this.call(ruby, |cron, _| cron.record(ClaimedRun { entry, occurrence }, push))
    }

    /// Keeps the error of a claimed run's push, and has the run tried again.
    fn record_error(ruby: &Ruby, this: &Self, entry: usize, occurrence: i64, error: RString) -> Result<(), Error> {
        let push = Push::Raised(text(error));
        this.call(ruby, |cron, _| cron.record(ClaimedRun { entry, occurrence }, push))
    }

    /// Sleeps until the next tick is due.
    fn sleep(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.call(ruby, |cron, waker| cron.sleep(waker))
    }

    fn call<R: Default + Send>(
        &self,
        ruby: &Ruby,
        call: impl FnOnce(&cron::Cron, &Waker) -> R + Send,
    ) -> Result<R, Error> {
        self.0.with(ruby, |cron| gvl::let_go(ruby, |waker| call(cron, waker)))
    }
}

fn control_entry(ruby: &Ruby, pool: &Pool, name: RString, action: String) -> Result<String, Error> {
    let (name, action) = (text(name), from_json(ruby, &action)?);
    to_json(ruby, &pool.call(ruby, |pool, _| control::apply(pool, &name, action))?)
}

fn add_entry(ruby: &Ruby, pool: &Pool, definition: String, class: Option<String>) -> Result<bool, Error> {
    let definition = from_json(ruby, &definition)?;
    pool.call(ruby, |pool, _| added::add(pool, definition, class.as_deref()))
}

fn remove_entry(ruby: &Ruby, pool: &Pool, name: RString) -> Result<bool, Error> {
    let name = text(name);
    pool.call(ruby, |pool, _| added::remove(pool, &name))
}

fn added_entries(ruby: &Ruby, pool: &Pool) -> Result<Vec<(String, String)>, Error> {
    pool.call(ruby, |pool, _| added::list(pool))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Cron", ruby.class_object())?;
    class.define_singleton_method("control_entry", function!(control_entry, 3))?;
    class.define_singleton_method("add_entry", function!(add_entry, 3))?;
    class.define_singleton_method("remove_entry", function!(remove_entry, 2))?;
    class.define_singleton_method("added_entries", function!(added_entries, 1))?;
    class.define_singleton_method("check_line", function!(Cron::check_line, 2))?;
    class.define_singleton_method("preview", function!(Cron::preview, 4))?;
    class.define_singleton_method("default_zone", function!(Cron::default_zone, 2))?;
    class.define_method("registered_class", method!(Cron::registered_class, 1))?;
    class.define_method("added_entry", method!(Cron::added_entry, 1))?;
    class.define_method("tick", method!(Cron::tick, 0))?;
    class.define_method("record", method!(Cron::record, 3))?;
    class.define_method("record_error", method!(Cron::record_error, 3))?;
    class.define_method("sleep", method!(Cron::sleep, 0))
}
