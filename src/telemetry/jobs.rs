//! Per-job metrics, under yabeda-sidekiq's names. A job takes one short lock at each end; a scrape takes a copy.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::encoding::NoLabelSet;
use prometheus_client::metrics::MetricType;
use slab::Slab;

use super::exposition::{OVERFLOW, Page, label};

/// Pairs of queue and class. Later ones share the overflow series.
const MOST_SERIES: usize = 1000;
const BUCKETS: [f64; 19] = [
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    30.0,
    60.0,
    120.0,
    300.0,
    1800.0,
    3600.0,
    21600.0,
    f64::INFINITY,
];

/// One pair of queue and class.
#[derive(Clone, Copy)]
pub struct Series(usize);

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub succeeded: u64,
    pub failed: u64,
    pub interrupted: u64,
    pub expired: u64,
}

#[derive(Clone, Default)]
struct Row {
    queue: Arc<str>,
    worker: Arc<str>,
    started: bool,
    enqueued: u64,
    duplicates: u64,
    counts: Counts,
    cpu: Duration,
    /// `None` where it is not measured.
    gvl_wait: Option<Duration>,
    runtime: Histogram,
    latency: Histogram,
}

#[derive(Clone, Default)]
struct Histogram {
    sum: f64,
    buckets: [u64; BUCKETS.len()],
}

#[derive(Default)]
struct Table {
    index: HashMap<Arc<str>, HashMap<Arc<str>, Series>>,
    rows: Vec<Row>,
    running: Slab<(Series, Instant)>,
    /// By the rows that a job left and joined.
    reroutes: BTreeMap<(usize, usize), u64>,
}

#[derive(Default)]
pub(crate) struct JobMetrics(Mutex<Table>);

impl Histogram {
    fn observe(&mut self, seconds: f64) {
        self.sum += seconds;
        self.buckets[BUCKETS.iter().position(|bound| seconds <= *bound).unwrap_or(BUCKETS.len() - 1)] += 1;
    }

    fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

impl Table {
    fn series(&mut self, queue: &str, worker: &str) -> Series {
        let find = |table: &Self, queue, worker| table.index.get(queue)?.get(worker).copied();
        let (mut queue, mut worker) = (label(queue), label(worker));
        if let Some(series) = find(self, queue, worker) {
            return series;
        }
        if self.rows.len() >= MOST_SERIES {
            (queue, worker) = (OVERFLOW, OVERFLOW);
        }
        find(self, queue, worker).unwrap_or_else(|| {
            let (row, series) =
                (Row { queue: queue.into(), worker: worker.into(), ..Row::default() }, Series(self.rows.len()));
            self.index.entry(row.queue.clone()).or_default().insert(row.worker.clone(), series);
            self.rows.push(row);
            series
        })
    }
}

impl JobMetrics {
    pub fn series(&self, queue: &str, worker: &str) -> Series {
        self.0.lock().series(queue, worker)
    }

    pub fn count_enqueued(&self, queue: &str, worker: &str, count: u64) {
        let mut table = self.0.lock();
        let Series(index) = table.series(queue, worker);
        table.rows[index].enqueued += count;
    }

    pub fn count_duplicate(&self, queue: &str, worker: &str) {
        let mut table = self.0.lock();
        let Series(index) = table.series(queue, worker);
        table.rows[index].duplicates += 1;
    }

    pub fn count_reroute(&self, Series(from): Series, to_queue: &str) {
        let mut table = self.0.lock();
        let worker = table.rows[from].worker.clone();
        let mut route = (from, table.series(to_queue, &worker).0);
        if table.reroutes.len() >= MOST_SERIES && !table.reroutes.contains_key(&route) {
            let Series(overflow) = table.series(OVERFLOW, OVERFLOW);
            route = (overflow, overflow);
        }
        *table.reroutes.entry(route).or_default() += 1;
    }

    /// Returns the number to give to [`Self::end`].
    pub fn begin(&self, queue: &str, worker: &str, latency: Option<f64>, now: Instant) -> usize {
        let mut table = self.0.lock();
        let series = table.series(queue, worker);
        let row = &mut table.rows[series.0];
        row.started = true;
        latency.into_iter().for_each(|seconds| row.latency.observe(seconds));
        table.running.insert((series, now))
    }

    pub fn end(
        &self,
        running: usize,
        now: Instant,
        cpu: Duration,
        gvl_wait: Option<Duration>,
        count: impl FnOnce(&mut Counts) -> &mut u64,
    ) {
        let mut table = self.0.lock();
        let Some((series, began)) = table.running.try_remove(running) else { return };
        let row = &mut table.rows[series.0];
        row.runtime.observe((now - began).as_secs_f64());
        row.cpu += cpu;
        if let Some(waited) = gvl_wait {
            *row.gvl_wait.get_or_insert_default() += waited;
        }
        *count(&mut row.counts) += 1;
    }

    pub fn write(&self, page: &mut Page) -> fmt::Result {
        let (rows, running, reroutes) = {
            let table = self.0.lock();
            (table.rows.clone(), table.running.clone(), table.reroutes.clone())
        };
        let mut oldest = vec![0.0; rows.len()];
        for (_, (series, began)) in &running {
            oldest[series.0] = began.elapsed().as_secs_f64().max(oldest[series.0]);
        }
        let started = || rows.iter().filter(|row| row.started);
        let mut counters = |name, help, value: fn(&Row) -> f64| {
            page.counters(name, help, started().map(|row| (row.labels(), value(row))))
        };
        counters("jobs_executed", "Attempts that have ended, however they did", |row| row.executed() as f64)?;
        counters("jobs_success", "Attempts that succeeded", |row| row.counts.succeeded as f64)?;
        counters("jobs_failed", "Attempts whose job was retried, buried or discarded", |row| row.counts.failed as f64)?;
        counters("jobs_interrupted", "Attempts cut short, to be run again", |row| row.counts.interrupted as f64)?;
        counters("oxide_jobs_expired", "Jobs dropped by expires_in", |row| row.counts.expired as f64)?;
        counters("job_cpu_seconds", "CPU time of the threads that ran the jobs", |row| row.cpu.as_secs_f64())?;
        let waits = rows.iter().filter_map(|row| Some((row.labels(), row.gvl_wait?.as_secs_f64())));
        page.counters("job_gvl_wait_seconds", "Time that the jobs were ready to run, and waited for the GVL", waits)?;
        let enqueued = rows.iter().filter(|row| row.enqueued > 0).map(|row| (row.labels(), row.enqueued as f64));
        page.counters("jobs_enqueued", "New jobs that this process pushed", enqueued)?;
        let duplicates = rows.iter().filter(|row| row.duplicates > 0).map(|row| (row.labels(), row.duplicates as f64));
        page.counters("oxide_jobs_duplicate", "Pushes of unique jobs that were dropped", duplicates)?;
        let reroutes = reroutes.into_iter().map(|((from, to), count)| {
            let (from, to) = (&rows[from], &rows[to]);
            ([("from_queue", &*from.queue), ("to_queue", &*to.queue), ("worker", &*from.worker)], count as f64)
        });
        page.counters("jobs_rerouted", "New jobs that client middleware sent to another queue", reroutes)?;
        let oldest = rows.iter().zip(oldest).filter(|(row, _)| row.started).map(|(row, age)| (row.labels(), age));
        page.gauges("running_job_runtime_seconds", "Age of the oldest running job", oldest)?;
        histograms(page, "job_runtime_seconds", "How long attempts ran", started().map(|row| (row, &row.runtime)))?;
        histograms(
            page,
            "job_latency_seconds",
            "How long jobs waited in their queue",
            started().map(|row| (row, &row.latency)),
        )
    }
}

impl Row {
    fn labels(&self) -> [(&'static str, &str); 2] {
        [("queue", &self.queue), ("worker", &self.worker)]
    }

    fn executed(&self) -> u64 {
        let Counts { succeeded, failed, interrupted, expired } = self.counts;
        succeeded + failed + interrupted + expired
    }
}

fn histograms<'a>(
    page: &mut Page,
    name: &str,
    help: &str,
    rows: impl Iterator<Item = (&'a Row, &'a Histogram)>,
) -> fmt::Result {
    let rows = rows.map(|(row, histogram)| (row.labels(), histogram));
    page.family(name, help, MetricType::Histogram, rows, |encoder, histogram| {
        let buckets: [_; BUCKETS.len()] = std::array::from_fn(|index| (BUCKETS[index], histogram.buckets[index]));
        encoder.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count(), &buckets, None)
    })
}
