//! What a worker's probes and gauges read.

use std::sync::Arc;

use crate::core::fetch::Fetcher;
use crate::core::runtime::diagnostics::RUBY;
use crate::core::store::Store;
use crate::features::cron::{self, Cron};
use crate::features::running::Watchdog;
use crate::features::schedule;
use crate::features::supervisor::Supervised;
use crate::features::telemetry::endpoint::Pages;
use crate::features::telemetry::exposition::{Page, label};
use crate::features::telemetry::readings::{Readings, WorkerReadings};

const RUBY_STALLED_SECONDS: f64 = 60.0;

pub(crate) struct Health {
    pub store: Arc<Store>,
    pub fetcher: Arc<Fetcher>,
    pub watchdog: Arc<Watchdog>,
    pub cron: Option<Arc<Cron>>,
    pub readings: Arc<Readings>,
}

impl WorkerReadings for Health {
    fn store(&self) -> &Arc<Store> {
        &self.store
    }

    fn write(&self, page: &mut Page) {
        let (diagnostics, fetch) = (&self.store.diagnostics, self.fetcher.status());
        let active = fetch.serves_queues() && self.not_ready().is_none();
        page.peak("oxide_fetch_active", "1 while jobs come through the reliable fetch", Some(active.into()));
        page.gauge("oxide_buffered_jobs", "Jobs fetched and not yet started", Some(fetch.buffered as f64));
        page.gauge(
            "oxide_held_jobs",
            "Struck jobs that wait for their turn, and ended jobs whose settlement Redis refuses",
            Some(fetch.stalled as f64),
        );
        let capsules = || fetch.capsules.iter().map(|capsule| (("capsule", label(&capsule.name)), capsule));
        let busy = capsules().map(|(name, capsule)| ([name], capsule.running as f64));
        page.gauges("oxide_capsule_busy_threads", "Threads of the capsule that have a job", busy);
        let all = capsules().map(|(name, capsule)| ([name], capsule.size.threads as f64));
        page.gauges("oxide_capsule_threads", "How many jobs the capsule runs at once", all);
        let bounds = capsules().filter_map(|(name, capsule)| Some(([name, ("bound", capsule.size.bound?)], 1.0)));
        page.gauges("oxide_capsule_bound", "1 for what keeps the capsule from growing", bounds);
        page.gauge("oxide_stuck_jobs", "Jobs that have run for stuck_after", Some(self.watchdog.stuck_jobs() as f64));
        page.counter("oxide_recoveries", "Jobs returned from dead processes", diagnostics.recoveries.get() as f64);
        page.counter("oxide_pills", "Jobs buried for being interrupted too often", diagnostics.pills.get() as f64);
        let scheduler_age = diagnostics.heartbeats.age(schedule::HEARTBEAT);
        page.peak("scheduler_poll_age_seconds", "Time since the scheduler last reached Redis", scheduler_age);
        let cron_age = diagnostics.heartbeats.age(cron::HEARTBEAT);
        page.peak("cron_poll_age_seconds", "Time since the cron poller last reached Redis", cron_age);

        let Some(cron) = self.cron.as_ref().filter(|_| cron_age.is_some()) else { return };
        page.counter(
            "oxide_cron_skipped",
            "Missed cron occurrences that did not run",
            diagnostics.counts.get().get(cron::SKIPS).map_or(0.0, |skips| *skips as f64),
        );
        let overdue = cron.overdue();
        let overdue = overdue.iter().map(|(name, seconds)| ([("name", label(name))], *seconds));
        page.peaks("cron_overdue_seconds", "How late the entry's next job is", overdue);
    }
}

impl Supervised for Health {
    fn readings(&self) -> &Arc<Readings> {
        &self.readings
    }

    fn fetcher(&self) -> &Fetcher {
        &self.fetcher
    }

    fn is_idle(&self) -> bool {
        self.fetcher.status().running_in_all() == 0
            && !self.watchdog.has_adopted_jobs()
            && self.fetcher.has_settled_all()
    }
}

impl Pages for Health {
    fn metrics(&self) -> String {
        self.readings.scrape()
    }

    fn not_live(&self) -> Option<String> {
        let stalled = self.store.diagnostics.heartbeats.age(RUBY).filter(|age| *age >= RUBY_STALLED_SECONDS);
        stalled.map(|age| format!("Ruby has been stalled for {age:.0} s")).or_else(|| self.store.diagnostics.failure())
    }

    fn not_ready(&self) -> Option<String> {
        let fetch = self.fetcher.status();
        let quiet = fetch.is_quiet.then(|| "quiet: taking no new work".to_owned());
        quiet
            .or_else(|| self.store.outage.cause().map(|cause| format!("cut off from Redis: {cause}")))
            .or_else(|| self.store.diagnostics.failure())
            .or_else(|| (!fetch.has_lease).then(|| "the lease in Redis is not being renewed".to_owned()))
    }
}
