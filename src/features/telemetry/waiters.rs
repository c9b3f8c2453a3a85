//! Counts waits and their timeouts, by worker label.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::exposition::{OVERFLOW, Page, label};

const MOST_LABELS: usize = 200;

#[derive(Default)]
pub(crate) struct WaiterMetrics(Mutex<BTreeMap<String, [u64; 2]>>);

impl WaiterMetrics {
    pub fn count(&self, worker: &str, timed_out: bool) {
        let (mut counts, worker) = (self.0.lock(), label(worker));
        let worker = if counts.len() < MOST_LABELS || counts.contains_key(worker) { worker } else { OVERFLOW };
        counts.entry(worker.to_owned()).or_default()[usize::from(timed_out)] += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn write(&self, page: &mut Page) {
        let counts = self.0.lock().clone();
        let rows = |column: usize| {
            counts.iter().map(move |(worker, counts)| ([("worker", worker.as_str())], counts[column] as f64))
        };
        page.counters("job_waiter_started", "Waits for jobs", rows(0));
        page.counters("job_waiter_timeouts", "Waits that ended with jobs missing", rows(1));
    }
}
