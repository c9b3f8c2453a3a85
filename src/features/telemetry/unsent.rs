//! What a process keeps unsent for all its Redis servers together, and the bound on that.

use parking_lot::Mutex;

use super::exposition::Page;

pub(crate) const MOST_BYTES: usize = 64 << 20;

/// Jobs and bytes.
#[derive(Default)]
pub(crate) struct UnsentTotals(Mutex<(usize, usize)>);

impl UnsentTotals {
    /// False, and nothing is added, if that would pass the bound.
    pub fn reserve(&self, jobs: usize, bytes: usize) -> bool {
        let mut totals = self.0.lock();
        let fits = totals.1 + bytes <= MOST_BYTES;
        if fits {
            *totals = (totals.0 + jobs, totals.1 + bytes);
        }
        fits
    }

    pub fn free(&self, jobs: usize, bytes: usize) {
        let mut totals = self.0.lock();
        *totals = (totals.0 - jobs, totals.1 - bytes);
    }

    pub fn write(&self, page: &mut Page) {
        let (jobs, bytes) = *self.0.lock();
        page.gauge("oxide_unsent_jobs", "Pushed jobs that wait for Redis to be back", Some(jobs as f64));
        page.gauge("oxide_unsent_bytes", "Size of those jobs", Some(bytes as f64));
    }
}
