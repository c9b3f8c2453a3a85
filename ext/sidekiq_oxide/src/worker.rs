//! `Native::Worker`

use std::sync::Arc;

use magnus::{Error, Module, Object, RModule, Ruby, StaticSymbol, function, method};

use crate::classifier::Classifier;
use crate::convert::{checked, duration, from_json};
use crate::cron::Cron;
use crate::fetcher::Fetcher;
use crate::fork::Owned;
use crate::gvl;
use crate::leader::Candidate;
use crate::process::Process;
use crate::scheduler::Scheduler;
use crate::watchdog::Watchdog;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Worker")]
struct Worker(Owned<Arc<oxide::Worker>>);

impl Worker {
    /// Registers in Redis and starts the crate's threads.
    fn start(ruby: &Ruby, process: &Process, settings: String) -> Result<Self, Error> {
        let settings = from_json(ruby, &settings)?;
        let start = |process: &_| checked(ruby, gvl::let_go(ruby, |_| oxide::Worker::start(process, settings))?);
        process.0.derive(ruby, |process| start(process).map(Arc::new)).map(Self)
    }

    fn fetcher(ruby: &Ruby, this: &Self) -> Result<Option<Fetcher>, Error> {
        this.0.run(ruby, |worker| Some(Fetcher::new(Arc::clone(worker))))
    }

    fn watchdog(ruby: &Ruby, this: &Self) -> Result<Option<Watchdog>, Error> {
        this.0.run(ruby, |worker| Some(Watchdog::new(worker.watchdog())))
    }

    fn scheduler(ruby: &Ruby, this: &Self) -> Result<Option<Scheduler>, Error> {
        this.0.run(ruby, |worker| Some(Scheduler::new(worker.handoff())))
    }

    fn classifier(ruby: &Ruby, this: &Self) -> Result<Option<Classifier>, Error> {
        this.0.run(ruby, |worker| Some(Classifier::new(worker.classifier())))
    }

    fn cron(ruby: &Ruby, this: &Self) -> Result<Option<Cron>, Error> {
        this.0.run(ruby, |worker| worker.cron().map(Cron::new))
    }

    fn candidate(ruby: &Ruby, this: &Self, identity: String, lease: f64) -> Result<Candidate, Error> {
        this.0.derive(ruby, |worker| checked(ruby, worker.candidate(&identity, duration(lease)))).map(Candidate)
    }

    /// Where the metrics are served, if a port was free at start.
    fn address(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.0.run(ruby, |worker| worker.address.clone())
    }

    fn has_client_tracking(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, |worker| worker.has_client_tracking())
    }

    fn is_cut_off(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, |worker| worker.is_cut_off())
    }

    /// Rises each time that this process moves to another master.
    fn master_generation(ruby: &Ruby, this: &Self) -> Result<u64, Error> {
        this.0.run(ruby, |worker| worker.master_generation())
    }

    /// Later connections use these settings.
    fn update_redis(ruby: &Ruby, this: &Self, settings: String) -> Result<(), Error> {
        let settings = from_json(ruby, &settings)?;
        this.0.run(ruby, |worker| worker.update_redis(settings))
    }

    fn cron_heartbeat(ruby: &Ruby, this: &Self, running: bool) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.cron_heartbeat(running))
    }

    fn count_restart(ruby: &Ruby, this: &Self, thread: StaticSymbol) -> Result<(), Error> {
        let thread = thread.name()?;
        this.0.run(ruby, |worker| worker.count_restart(thread))
    }

    /// Fails the probes with this cause, until it is called with nil.
    fn set_processors_failing(ruby: &Ruby, this: &Self, cause: Option<String>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.set_processors_failing(cause))
    }

    fn take_drain_notice(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, |worker| worker.drain.take())
    }

    fn quiet(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.quiet())
    }

    fn stop(ruby: &Ruby, this: &Self, process: &Process) -> Result<(), Error> {
        this.0.with(ruby, |worker| process.0.with(ruby, |process| gvl::let_go(ruby, |_| worker.stop(process))))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Worker", ruby.class_object())?;
    class.define_singleton_method("start", function!(Worker::start, 2))?;
    class.define_method("fetcher", method!(Worker::fetcher, 0))?;
    class.define_method("watchdog", method!(Worker::watchdog, 0))?;
    class.define_method("scheduler", method!(Worker::scheduler, 0))?;
    class.define_method("classifier", method!(Worker::classifier, 0))?;
    class.define_method("cron", method!(Worker::cron, 0))?;
    class.define_method("candidate", method!(Worker::candidate, 2))?;
    class.define_method("address", method!(Worker::address, 0))?;
    class.define_method("client_tracking?", method!(Worker::has_client_tracking, 0))?;
    class.define_method("cut_off?", method!(Worker::is_cut_off, 0))?;
    class.define_method("master_generation", method!(Worker::master_generation, 0))?;
    class.define_method("update_redis", method!(Worker::update_redis, 1))?;
    class.define_method("cron_heartbeat", method!(Worker::cron_heartbeat, 1))?;
    class.define_method("count_restart", method!(Worker::count_restart, 1))?;
    class.define_method("processors_failing=", method!(Worker::set_processors_failing, 1))?;
    class.define_method("take_drain_notice", method!(Worker::take_drain_notice, 0))?;
    class.define_method("quiet", method!(Worker::quiet, 0))?;
    class.define_method("stop", method!(Worker::stop, 1))
}
