//! `Native::Pool`

use magnus::{Error, Module, Object, RModule, RString, Ruby, function, method};
use oxide::core::runtime::Waker;
use oxide::features::cron::{added, control};
use oxide::features::limits::limiter::Limiter;
use oxide::features::waiter;
use oxide::fleet;

use crate::convert::{checked, duration, from_json, text, to_json};
use crate::fork::Owned;
use crate::gvl;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Pool")]
pub struct Pool(Owned<oxide::core::store::Pool>);

impl Pool {
    fn new(ruby: &Ruby, process: &Process, settings: String) -> Result<Self, Error> {
        process.0.derive(ruby, |process| Ok(process.pool(from_json(ruby, &settings)?))).map(Self)
    }

    fn update(ruby: &Ruby, this: &Self, settings: String) -> Result<(), Error> {
        let settings = from_json(ruby, &settings)?;
        this.0.run(ruby, |pool| pool.update(settings))
    }

    fn notify(ruby: &Ruby, this: &Self, key: String, entry: RString, life: f64) -> Result<(), Error> {
        let entry = text(entry);
        this.call(ruby, |pool, _| waiter::notify(pool, &key, &entry, duration(life)))
    }

    fn collect(
        ruby: &Ruby,
        this: &Self,
        key: String,
        cursor: Option<usize>,
        wanted: usize,
        timeout: f64,
    ) -> Result<(Option<usize>, Vec<String>), Error> {
        this.call(ruby, |pool, waker| waiter::collect(pool, &key, cursor, wanted, duration(timeout), waker))
    }

    fn running_jobs(ruby: &Ruby, this: &Self, jid: Option<RString>, backtrace: bool) -> Result<String, Error> {
        let jid = jid.map(text);
        to_json(
            ruby,
            &this.call(ruby, |pool, waker| oxide::features::running::fleet::list(pool, jid, backtrace, waker))?,
        )
    }

    fn cancel_running_job(ruby: &Ruby, this: &Self, jid: RString) -> Result<bool, Error> {
        let jid = text(jid);
        this.call(ruby, |pool, waker| oxide::features::running::fleet::cancel(pool, jid, waker))
    }

    fn delete_waiter(ruby: &Ruby, this: &Self, key: String) -> Result<(), Error> {
        this.call(ruby, |pool, _| waiter::delete(pool, &key))
    }

    /// Nil once it has the slots, or else the seconds until there may be room.
    fn acquire(
        ruby: &Ruby,
        this: &Self,
        limiter: String,
        token: String,
        used: u32,
        timeout: f64,
    ) -> Result<Option<f64>, Error> {
        let limiter: Limiter = from_json(ruby, &limiter)?;
        let room_in = this.call(ruby, |pool, waker| limiter.acquire(pool, &token, used, duration(timeout), waker))?;
        Ok(room_in.map(|room_in| room_in.as_secs_f64()))
    }

    fn release(ruby: &Ruby, this: &Self, limiter: String, token: String) -> Result<(), Error> {
        let limiter: Limiter = from_json(ruby, &limiter)?;
        this.call(ruby, |pool, _| limiter.release(pool, &token))
    }

    fn book(ruby: &Ruby, this: &Self, limiter: String, used: u32, room_in: f64) -> Result<(f64, String), Error> {
        let limiter: Limiter = from_json(ruby, &limiter)?;
        let (wait, booking) = this.call(ruby, |pool, _| limiter.book(pool, used, duration(room_in)))?;
        Ok((wait.as_secs_f64(), booking))
    }

    fn confirm_booking(ruby: &Ruby, this: &Self, limiter: String, booking: String, score: f64) -> Result<(), Error> {
        let limiter: Limiter = from_json(ruby, &limiter)?;
        this.call(ruby, |pool, _| limiter.confirm_booking(pool, &booking, score))
    }

    fn costs(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        to_json(ruby, &this.call(ruby, |pool, _| oxide::features::telemetry::costs::fleet::FleetCosts::read(pool))?)
    }

    fn status(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        to_json(ruby, &this.call(ruby, |pool, _| fleet::status(pool).map(Some))?)
    }

    fn recover(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        to_json(ruby, &this.call(ruby, fleet::recover)?)
    }

    fn control_cron_entry(ruby: &Ruby, this: &Self, name: RString, action: String) -> Result<String, Error> {
        let (name, action) = (text(name), from_json(ruby, &action)?);
        to_json(ruby, &this.call(ruby, |pool, _| control::apply(pool, &name, action))?)
    }

    fn add_cron_entry(ruby: &Ruby, this: &Self, definition: String, class: Option<String>) -> Result<bool, Error> {
        let definition = from_json(ruby, &definition)?;
        this.call(ruby, |pool, _| added::add(pool, definition, class.as_deref()))
    }

    fn remove_cron_entry(ruby: &Ruby, this: &Self, name: RString) -> Result<bool, Error> {
        let name = text(name);
        this.call(ruby, |pool, _| added::remove(pool, &name))
    }

    fn added_cron_entries(ruby: &Ruby, this: &Self) -> Result<Vec<(String, String)>, Error> {
        this.call(ruby, |pool, _| added::list(pool))
    }

    pub fn call<R: Default + Send>(
        &self,
        ruby: &Ruby,
        call: impl FnOnce(&oxide::core::store::Pool, &Waker) -> oxide::core::error::Result<R> + Send,
    ) -> Result<R, Error> {
        self.0.with(ruby, |pool| checked(ruby, gvl::let_go(ruby, |waker| call(pool, waker))?))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.const_set("WAITER_TTL", waiter::LIFE.as_secs())?;
    let class = native.define_class("Pool", ruby.class_object())?;
    class.define_singleton_method("new", function!(Pool::new, 2))?;
    class.define_method("update", method!(Pool::update, 1))?;
    class.define_method("notify", method!(Pool::notify, 3))?;
    class.define_method("collect", method!(Pool::collect, 4))?;
    class.define_method("running_jobs", method!(Pool::running_jobs, 2))?;
    class.define_method("cancel_running_job", method!(Pool::cancel_running_job, 1))?;
    class.define_method("delete_waiter", method!(Pool::delete_waiter, 1))?;
    class.define_method("acquire", method!(Pool::acquire, 4))?;
    class.define_method("release", method!(Pool::release, 2))?;
    class.define_method("book", method!(Pool::book, 3))?;
    class.define_method("confirm_booking", method!(Pool::confirm_booking, 3))?;
    class.define_method("costs", method!(Pool::costs, 0))?;
    class.define_method("status", method!(Pool::status, 0))?;
    class.define_method("recover", method!(Pool::recover, 0))?;
    class.define_method("add_cron_entry", method!(Pool::add_cron_entry, 2))?;
    class.define_method("remove_cron_entry", method!(Pool::remove_cron_entry, 1))?;
    class.define_method("added_cron_entries", method!(Pool::added_cron_entries, 0))?;
    class.define_method("control_cron_entry", method!(Pool::control_cron_entry, 2))
}
