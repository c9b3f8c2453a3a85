//! Writes a copy of the table as metrics.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{JobMetrics, Row};
use crate::features::telemetry::exposition::Page;
use crate::features::telemetry::histogram::Histogram;

/// What has a histogram of its own, which takes 21 series.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HistogramLabels {
    /// Each pair of queue and class.
    #[default]
    Class,
    Queue,
}

impl JobMetrics {
    pub fn write(&self, page: &mut Page, histograms: HistogramLabels) {
        let (rows, running, reroutes) = {
            let table = self.table.lock();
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
        counters("jobs_executed", "Attempts that have ended, however they did", |row| row.executed() as f64);
        counters("jobs_success", "Attempts that succeeded", |row| row.counts.succeeded as f64);
        counters("jobs_failed", "Attempts whose job was retried, buried or discarded", |row| row.counts.failed as f64);
        counters("jobs_interrupted", "Attempts cut short, to be run again", |row| row.counts.interrupted as f64);
        counters("oxide_jobs_expired", "Jobs dropped by expires_in", |row| row.counts.expired as f64);
        counters("job_elapsed_seconds", "Time that attempts ran", |row| row.elapsed.as_secs_f64());
        counters("job_cpu_seconds", "CPU time of the threads that ran the jobs", |row| row.cpu.as_secs_f64());
        let waits = rows.iter().filter_map(|row| Some((row.labels(), row.gvl_wait?.as_secs_f64())));
        page.counters("job_gvl_wait_seconds", "Time that the jobs were ready to run, and waited for the GVL", waits);
        let objects = rows.iter().filter_map(|row| Some((row.labels(), row.allocations? as f64)));
        page.counters("job_allocated_objects", "Ruby objects that the jobs allocated", objects);
        let growth = rows.iter().filter_map(|row| Some((row.labels(), row.memory_growth? as f64)));
        page.counters("job_memory_growth_bytes", "Resident memory that the jobs added to the process", growth);
        let enqueued = rows.iter().filter(|row| row.enqueued > 0).map(|row| (row.labels(), row.enqueued as f64));
        page.counters("jobs_enqueued", "New jobs that this process pushed", enqueued);
        let duplicates = rows.iter().filter(|row| row.duplicates > 0).map(|row| (row.labels(), row.duplicates as f64));
        page.counters("oxide_jobs_duplicate", "Pushes of unique jobs that were dropped", duplicates);
        let reroutes = reroutes.into_iter().map(|((from, to), count)| {
            let (from, to) = (&rows[from], &rows[to]);
            ([("from_queue", &*from.queue), ("to_queue", &*to.queue), ("worker", &*from.worker)], count as f64)
        });
        page.counters("jobs_rerouted", "New jobs that client middleware sent to another queue", reroutes);
        let oldest = rows.iter().zip(oldest).filter(|(row, _)| row.started).map(|(row, age)| (row.labels(), age));
        page.peaks("running_job_runtime_seconds", "Age of the oldest running job", oldest);
        let runtimes = started().map(|row| (row, &row.runtime));
        histograms.write(page, "job_runtime_seconds", "How long attempts ran", runtimes);
        let latencies = started().map(|row| (row, &row.latency));
        histograms.write(page, "job_latency_seconds", "How long jobs waited in their queue", latencies);
    }
}

impl Row {
    fn labels(&self) -> [(&'static str, &str); 2] {
        [("queue", &self.queue), ("worker", &self.worker)]
    }
}

impl HistogramLabels {
    fn write<'a>(self, page: &mut Page, name: &str, help: &str, rows: impl Iterator<Item = (&'a Row, &'a Histogram)>) {
        match self {
            Self::Class => page.histograms(name, help, rows.map(|(row, histogram)| (row.labels(), histogram.clone()))),
            Self::Queue => {
                let mut queues = BTreeMap::<&str, Histogram>::new();
                rows.for_each(|(row, histogram)| queues.entry(&row.queue).or_default().add(histogram));
                page.histograms(name, help, queues.into_iter().map(|(queue, sum)| ([("queue", queue)], sum)))
            }
        }
    }
}
