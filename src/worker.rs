//! A Sidekiq server's threads: their start, their order of stopping, and their health.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};
use serde::Deserialize;

use crate::fetch::{self, Capsule, Fetcher};
use crate::process::Readings;
use crate::recovery::lease::Lease;
use crate::runtime::service::Service;
use crate::schedule::cron::{Cron, Schedule};
use crate::schedule::{Mover, RubyHandoff, SchedulerSettings};
use crate::store::Store;
use crate::telemetry::endpoint::{Address, Endpoint, Pages};
use crate::telemetry::exposition::{Page, label};
use crate::{Event, Incident, Process, RedisSettings, Result, Seconds, Waker};

/// Stopping gives up on Redis after this long. Recovery then does the rest.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const RUBY_STALLED_SECONDS: f64 = 60.0;
const UNRECORDED_INCIDENTS: usize = 50;

/// The settings of [`Worker`].
#[derive(Deserialize)]
pub struct WorkerSettings {
    /// Sidekiq's identity for this process.
    identity: String,
    redis: RedisSettings,
    lease: Seconds,
    max_recoveries: u32,
    idle_backoff: Seconds,
    /// Empty where something else fetches.
    capsules: Vec<Capsule>,
    scheduler: Option<SchedulerSettings>,
    cron: Option<Schedule>,
    endpoint: Option<Address>,
}

/// What the probes and the worker's gauges read.
pub(crate) struct Health {
    pub store: Arc<Store>,
    fetcher: Arc<Fetcher>,
    cron: Option<Arc<Cron>>,
    readings: Arc<Readings>,
}

/// The threads of one Sidekiq server.
pub struct Worker {
    /// Where the metrics are served, if a port was free at start.
    pub address: Option<String>,
    health: Arc<Health>,
    handoff: Arc<RubyHandoff>,
    incidents: Sender<Incident>,
    lease_waker: Waker,
    fetch: fetch::Threads,
    lease: Service,
    scheduler: Option<Service>,
    endpoint: Option<Service>,
}

impl Worker {
    /// Registers in Redis and starts every thread. `now` is cron's time.
    pub fn start(process: &Process, settings: WorkerSettings, now: f64) -> Result<Self> {
        let WorkerSettings { identity, redis, lease: Seconds(lease), max_recoveries, capsules, .. } = settings;
        let diagnostics = &process.readings.diagnostics;
        let store = Store::new(redis, diagnostics);
        let fetcher = Arc::new(Fetcher::new(&capsules, lease, max_recoveries, settings.idle_backoff.0, diagnostics));
        let cron =
            settings.cron.map(|schedule| Cron::start(schedule, &identity, &store, now)).transpose()?.map(Arc::new);
        let fetch = fetch::start(&fetcher, &store, &identity)?;

        let ((incidents, unrecorded), lease_waker) = (bounded(UNRECORDED_INCIDENTS), Waker::default());
        let renewer = Service::start(
            "lease",
            diagnostics,
            lease_waker.clone(),
            Lease::new(&identity, lease, &fetcher, &store, unrecorded),
        )?;
        let handoff = Arc::default();
        let mover = settings.scheduler.map(|settings| Mover::new(settings, &identity, lease, &handoff, &store));
        let scheduler =
            mover.map(|mover| Service::start("scheduler", diagnostics, Waker::default(), mover)).transpose()?;

        let health = Arc::new(Health { store, fetcher, cron, readings: Arc::clone(&process.readings) });
        *process.readings.worker.lock() = Arc::downgrade(&health);
        diagnostics.ruby.beat();
        let mut endpoint = settings.endpoint.map(|address| Endpoint::new(address, health.clone(), diagnostics));
        let address = endpoint.as_mut().and_then(Endpoint::bind);
        let endpoint =
            endpoint.map(|endpoint| Service::start("endpoint", diagnostics, Waker::default(), endpoint)).transpose()?;
        if endpoint.is_some() {
            process.start_sampler(&identity, &health.store)?;
        }
        Ok(Self { address, health, handoff, incidents, lease_waker, fetch, lease: renewer, scheduler, endpoint })
    }

    /// Where Sidekiq's threads get their jobs.
    pub fn fetcher(&self) -> &Fetcher {
        &self.health.fetcher
    }

    /// Where Ruby gets the due jobs that it must push.
    pub fn handoff(&self) -> &RubyHandoff {
        &self.handoff
    }

    /// The cron poller, if there is a schedule.
    pub fn cron(&self) -> Option<Arc<Cron>> {
        self.health.cron.clone()
    }

    /// False where Redis refuses client tracking, so that empty queues are polled.
    pub fn has_client_tracking(&self) -> bool {
        self.fetch.listener.is_some()
    }

    /// Whether Redis cannot be reached.
    pub fn is_cut_off(&self) -> bool {
        self.health.store.outage.cause().is_some()
    }

    /// Later connections use these settings.
    pub fn update_redis(&self, settings: RedisSettings) {
        self.health.store.update(settings);
    }

    /// Counts a pill, and lists it for the Web UI.
    pub fn record_pill(&self, pill: Incident) {
        self.health.store.diagnostics.pills.add(1);
        if self.incidents.try_send(pill).is_ok() {
            self.lease_waker.wake();
        }
    }

    /// Keeps the cron heartbeat of a poller that is not ours, or ends it for either kind.
    pub fn cron_heartbeat(&self, running: bool) {
        let heartbeat = &self.health.store.diagnostics.cron_poll;
        if running { heartbeat.beat() } else { heartbeat.stop() }
    }

    /// Counts the restart of a Ruby thread: the cron poller's, or else the scheduler's.
    pub fn count_restart(&self, cron: bool) {
        self.health.store.diagnostics.restarts.add(if cron { "cron" } else { "scheduler" }, 1);
    }

    /// Takes no more work and returns the buffers. The lease, acks and recovery go on.
    pub fn quiet(&self) {
        self.fetcher().quiet();
        self.scheduler.iter().for_each(Service::interrupt);
    }

    /// Sends the last acks, returns every other job and removes this process's keys.
    pub fn stop(&self, process: &Process) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        self.quiet();
        self.endpoint.iter().for_each(Service::interrupt);
        if !self.fetch.fetch_loop.stop(deadline) {
            let message =
                "Redis did not answer in time; unfinished jobs stay there until another process recovers them";
            self.health.store.diagnostics.report(Event::Warn(message.to_owned()));
        }
        self.fetch.listener.iter().for_each(Service::interrupt);
        for service in [&self.lease].into_iter().chain(&self.scheduler).chain(&self.endpoint) {
            service.stop(deadline);
        }
        process.stop_sampler(deadline);
        *process.readings.worker.lock() = std::sync::Weak::new();
    }
}

impl Health {
    pub fn write(&self, page: &mut Page) -> fmt::Result {
        let (diagnostics, load) = (&self.store.diagnostics, self.fetcher.load());
        let active = self.fetcher.is_active() && self.not_ready().is_none();
        page.gauge("oxide_fetch_active", "1 while jobs come through the reliable fetch", Some(active.into()))?;
        page.gauge("oxide_buffered_jobs", "Jobs fetched and not yet started", Some(load.buffered as f64))?;
        page.gauge(
            "oxide_held_jobs",
            "Jobs waiting for Redis to accept their retry, or to run alone",
            Some(load.held as f64),
        )?;
        page.counter("oxide_recoveries", "Jobs returned from dead processes", diagnostics.recoveries.get() as f64)?;
        page.counter("oxide_pills", "Jobs buried for being interrupted too often", diagnostics.pills.get() as f64)?;
        let scheduler_age = diagnostics.scheduler_poll.age();
        page.gauge("scheduler_poll_age_seconds", "Time since the scheduler last reached Redis", scheduler_age)?;
        let cron_age = diagnostics.cron_poll.age();
        page.gauge("cron_poll_age_seconds", "Time since the cron poller last reached Redis", cron_age)?;

        let Some(cron) = self.cron.as_ref().filter(|_| cron_age.is_some()) else { return Ok(()) };
        page.counter(
            "oxide_cron_skipped",
            "Missed cron occurrences that did not run",
            diagnostics.cron_skips.get() as f64,
        )?;
        let overdue = cron.overdue();
        let overdue = overdue.iter().map(|(name, seconds)| ([("name", label(name))], *seconds));
        page.gauges("cron_overdue_seconds", "How late the entry's next job is", overdue)
    }
}

impl Pages for Health {
    fn metrics(&self) -> String {
        self.readings.scrape()
    }

    fn not_live(&self) -> Option<String> {
        let stalled = self.store.diagnostics.ruby.age().filter(|age| *age >= RUBY_STALLED_SECONDS);
        stalled.map(|age| format!("Ruby has been stalled for {age:.0} s")).or_else(|| self.store.diagnostics.failure())
    }

    fn not_ready(&self) -> Option<String> {
        let quiet = self.fetcher.is_quiet().then(|| "quiet: taking no new work".to_owned());
        quiet
            .or_else(|| self.store.outage.cause().map(|cause| format!("cut off from Redis: {cause}")))
            .or_else(|| self.store.diagnostics.failure())
            .or_else(|| (!self.fetcher.holds_lease()).then(|| "the lease in Redis is not being renewed".to_owned()))
    }
}
