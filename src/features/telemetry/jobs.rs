//! Per-job metrics, under yabeda-sidekiq's names. A job takes one short lock at each end; a scrape takes a copy.

pub(crate) mod link;
mod scrape;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use slab::Slab;

use super::costs::Cost;
use super::costs::memory::MemoryGrowth;
use super::exposition::{OVERFLOW, label};
use super::histogram::Histogram;
use crate::features::time_slice::allocations::Allocations;
pub(crate) use scrape::HistogramLabels;

/// Pairs of queue and class. Later ones share the overflow series.
const MOST_SERIES: usize = 1000;

/// One pair of queue and class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Series(usize);

/// An attempt that has begun.
pub(crate) struct Attempt {
    index: usize,
    series: Series,
    began: Instant,
    /// [`Table::attempts_begun`] at its start, if no other attempt was running then.
    began_alone: Option<u64>,
}

/// What an attempt has used. What is `None` is not measured here.
pub(crate) struct Usage {
    pub cpu: Duration,
    pub gvl_wait: Option<Duration>,
    pub allocations: Option<Allocations>,
}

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
    elapsed: Duration,
    cpu: Duration,
    /// This and the next two are `None` where they are not measured.
    gvl_wait: Option<Duration>,
    allocations: Option<u64>,
    memory_growth: Option<u64>,
    runtime: Histogram,
    latency: Histogram,
}

#[derive(Default)]
struct Table {
    index: HashMap<Arc<str>, HashMap<Arc<str>, Series>>,
    rows: Vec<Row>,
    running: Slab<(Series, Instant)>,
    attempts_begun: u64,
    /// By the rows that a job left and joined.
    reroutes: BTreeMap<(usize, usize), u64>,
}

#[derive(Default)]
pub(crate) struct JobMetrics {
    table: Mutex<Table>,
    memory: MemoryGrowth,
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
        self.table.lock().series(queue, worker)
    }

    pub fn count_enqueued(&self, queue: &str, worker: &str, count: u64) {
        let mut table = self.table.lock();
        let Series(index) = table.series(queue, worker);
        table.rows[index].enqueued += count;
    }

    pub fn count_duplicate(&self, queue: &str, worker: &str) {
        let mut table = self.table.lock();
        let Series(index) = table.series(queue, worker);
        table.rows[index].duplicates += 1;
    }

    pub fn count_reroute(&self, Series(from): Series, to_queue: &str) {
        let mut table = self.table.lock();
        let worker = table.rows[from].worker.clone();
        let mut route = (from, table.series(to_queue, &worker).0);
        if table.reroutes.len() >= MOST_SERIES && !table.reroutes.contains_key(&route) {
            let Series(overflow) = table.series(OVERFLOW, OVERFLOW);
            route = (overflow, overflow);
        }
        *table.reroutes.entry(route).or_default() += 1;
    }

    pub fn begin(&self, queue: &str, worker: &str, latency: Option<f64>, now: Instant) -> Attempt {
        self.memory.note_job_start();
        let mut table = self.table.lock();
        let series = table.series(queue, worker);
        let row = &mut table.rows[series.0];
        row.started = true;
        latency.into_iter().for_each(|seconds| row.latency.observe(seconds));
        table.attempts_begun += 1;
        let began_alone = table.running.is_empty().then_some(table.attempts_begun);
        Attempt { index: table.running.insert((series, now)), series, began: now, began_alone }
    }

    /// Must be called on the attempt's own thread.
    pub fn end(&self, attempt: Attempt, now: Instant, usage: Usage, count: impl FnOnce(&mut Counts) -> &mut u64) {
        let elapsed = now - attempt.began;
        let memory_growth = self.memory.claim(attempt.series, elapsed, now);
        let mut table = self.table.lock();
        table.running.try_remove(attempt.index);
        let ran_alone = attempt.began_alone == Some(table.attempts_begun);
        let allocations = usage.allocations.map(|count| if ran_alone { count.if_alone } else { count.if_overlapped });
        let row = &mut table.rows[attempt.series.0];
        row.runtime.observe(elapsed.as_secs_f64());
        row.elapsed += elapsed;
        row.cpu += usage.cpu;
        add_if_measured(&mut row.gvl_wait, usage.gvl_wait);
        add_if_measured(&mut row.allocations, allocations);
        add_if_measured(&mut row.memory_growth, memory_growth);
        *count(&mut row.counts) += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.table.lock().rows.is_empty()
    }

    pub fn attempts_ended(&self) -> u64 {
        let table = self.table.lock();
        table.attempts_begun - table.running.len() as u64
    }

    /// What each class has cost this process so far, over all queues.
    pub fn costs(&self) -> BTreeMap<Arc<str>, Cost> {
        let rows = Vec::from_iter(self.table.lock().rows.iter().map(|row| (row.worker.clone(), row.cost())));
        let mut costs = BTreeMap::<_, Cost>::new();
        rows.into_iter().for_each(|(class, cost)| *costs.entry(class).or_default() += cost);
        costs
    }

    /// Classes, with the bytes that they have added and the process still has, largest first.
    pub fn largest_memory_growth(&self, count: usize) -> Vec<(String, u64)> {
        let (kept, mut classes) = (self.memory.kept(), BTreeMap::<_, u64>::new());
        for (Series(index), bytes) in kept.into_iter().filter(|(_, bytes)| *bytes > 0) {
            *classes.entry(self.table.lock().rows[index].worker.to_string()).or_default() += bytes;
        }
        let mut classes = Vec::from_iter(classes);
        classes.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        classes.truncate(count);
        classes
    }
}

impl Row {
    fn executed(&self) -> u64 {
        let Counts { succeeded, failed, interrupted, expired } = self.counts;
        succeeded + failed + interrupted + expired
    }

    fn cost(&self) -> Cost {
        Cost {
            runs: self.executed(),
            failures: self.counts.failed,
            elapsed: self.elapsed,
            cpu: self.cpu,
            allocations: self.allocations.unwrap_or(0),
            memory_growth: self.memory_growth.unwrap_or(0),
            gvl_wait: self.gvl_wait.unwrap_or_default(),
        }
    }
}

fn add_if_measured<T: Default + std::ops::AddAssign>(total: &mut Option<T>, amount: Option<T>) {
    if let Some(amount) = amount {
        *total.get_or_insert_default() += amount;
    }
}
