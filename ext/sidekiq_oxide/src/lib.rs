//! `Sidekiq::Oxide::Native`: converts between Ruby and the crate, and decides nothing.
//!
//! No Ruby value is ever stored on the Rust heap, so the garbage collector has nothing to mark or move.

mod classifier;
mod convert;
mod cron;
mod debounce;
mod effects;
mod failures;
mod fetcher;
mod fleet;
mod fork;
mod gvl;
#[cfg(ruby_gte_3_3)]
mod gvl_hooks;
mod history;
mod host_counters;
mod keyring;
mod leader;
mod limiter;
mod limits;
mod log;
mod mail;
mod pool;
mod process;
mod reliable_push;
mod replicas;
mod rerun;
mod scheduler;
mod scripts;
#[cfg(ruby_gte_3_3)]
mod sizing;
mod supervisor;
mod template;
#[cfg(ruby_gte_3_3)]
mod time_slice;
mod tracing;
mod trim;
mod unique;
mod waiter;
mod watchdog;
mod worker;

use magnus::{Error, Module, RModule, Ruby, function};

#[magnus::init]
fn init(ruby: &Ruby) -> Result<(), Error> {
    fork::watch();
    host_counters::install(ruby);
    let native: RModule = ruby.define_module("Sidekiq")?.define_module("Oxide")?.define_module("Native")?;
    process::define(ruby, native)?;
    scripts::define(native)?;
    tracing::define(native)?;
    worker::define(ruby, native)?;
    fetcher::define(ruby, native)?;
    watchdog::define(ruby, native)?;
    scheduler::define(ruby, native)?;
    classifier::define(ruby, native)?;
    cron::define(ruby, native)?;
    keyring::define(ruby, native)?;
    leader::define(ruby, native)?;
    pool::define(ruby, native)?;
    waiter::define(native)?;
    limiter::define(native)?;
    fleet::define(native)?;
    limits::define(native)?;
    debounce::define(native)?;
    unique::define(native)?;
    rerun::define(native)?;
    mail::define(native)?;
    replicas::define(ruby, native)?;
    reliable_push::define(ruby, native)?;
    failures::define(ruby, native)?;
    history::define(ruby, native)?;
    native.define_module_function("readable_duration", function!(oxide::core::runtime::readable::duration, 1))?;
    supervisor::define(ruby, native)?;
    template::define(ruby, native)?;
    trim::define(ruby, native)?;
    #[cfg(ruby_gte_3_3)]
    time_slice::define(ruby, native)?;
    #[cfg(ruby_gte_3_3)]
    sizing::define(ruby, native)?;
    log::define(ruby, native)
}
