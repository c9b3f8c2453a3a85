//! Everything that a scrape reads.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::exposition::{self, Family, Page};
use super::jobs::{HistogramLabels, JobMetrics};
use super::outboxes::Outboxes;
use super::sampler::Samples;
use super::unsent::UnsentTotals;
use super::waiters::WaiterMetrics;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::store::Store;
use crate::features::replicas;

/// What a worker adds to its process's telemetry while it runs.
pub(crate) trait WorkerReadings: Send + Sync {
    fn write(&self, page: &mut Page);
    /// For the sampler, which shares the worker's view of Redis.
    fn store(&self) -> &Arc<Store>;
}

/// One process's counts.
#[derive(Default)]
pub struct Readings {
    /// Where its threads report.
    pub diagnostics: Arc<Diagnostics>,
    pub(crate) jobs: Arc<JobMetrics>,
    pub(crate) waiters: WaiterMetrics,
    pub(crate) samples: Arc<Samples>,
    pub(crate) unsent: Mutex<Arc<UnsentTotals>>,
    pub(crate) outboxes: Outboxes,
    histograms: HistogramLabels,
    worker: Mutex<Option<Weak<dyn WorkerReadings>>>,
}

impl Readings {
    pub(crate) fn new(histograms: HistogramLabels) -> Self {
        Self { histograms, ..Self::default() }
    }

    pub(crate) fn worker(&self) -> Option<Arc<dyn WorkerReadings>> {
        self.worker.lock().as_ref()?.upgrade()
    }

    pub(crate) fn set_worker(&self, worker: Option<Weak<dyn WorkerReadings>>) {
        *self.worker.lock() = worker;
    }

    pub(crate) fn scrape(&self) -> String {
        exposition::render(self.families().into_iter().flatten())
    }

    /// This process's metrics, and those that it has sampled of the fleet.
    pub(crate) fn families(&self) -> [Vec<Family>; 2] {
        [exposition::collect(|page| self.write_own(page)), exposition::collect(|page| self.samples.write(page))]
    }

    /// Whether this process is no worker, and has neither pushed, run nor awaited a job.
    pub(crate) fn is_unused(&self) -> bool {
        self.worker().is_none() && self.jobs.is_empty() && self.waiters.is_empty()
    }

    fn write_own(&self, page: &mut Page) {
        self.jobs.write(page, self.histograms);
        self.waiters.write(page);
        self.samples.write_duration(page);
        self.unsent.lock().write(page);
        self.outboxes.write(page);
        self.worker().inspect(|worker| worker.write(page));

        let Diagnostics { redis_errors, restarts, dropped, .. } = &*self.diagnostics;
        page.counter("oxide_redis_errors", "Redis calls that failed", redis_errors.get() as f64);
        let goes_without = Some(replicas::is_going_without().into());
        page.peak(
            "oxide_replicas_missing",
            "1 while work goes on without the replicas that it waits for",
            goes_without,
        );
        let restarts = restarts.get().into_iter().map(|(thread, count)| ([("thread", thread)], count as f64));
        page.counters("oxide_thread_restarts", "Threads that died and were restarted", restarts);
        let dropped = dropped.get().into_iter().map(|(kind, count)| ([("kind", kind)], count as f64));
        page.counters("oxide_telemetry_dropped", "Spans, data points and messages that were dropped", dropped);
    }
}
