//! Finds the chosen jobs again. They go on being retried after they were counted, so each can be anywhere by now.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::entry::{Entry, JobId, active_job_id};
use super::scan::{Page, Scan};
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::runtime::Waker;
use crate::core::store::Pool;

/// A job that moves back to an earlier place can slip past one scan, but hardly past the next.
const EMPTY_SCANS: u32 = 2;
const PAUSE_BETWEEN_SCANS: Duration = Duration::from_millis(100);

pub(super) struct Chase {
    chosen: HashSet<JobId>,
    /// Those that have not been dealt with.
    pending: HashSet<JobId>,
    scan: Scan,
    /// In a row, with the current one.
    empty_scans: u32,
    /// Whether the current scan has met a job that another process has.
    must_wait: bool,
    waiting_since: Option<Instant>,
}

impl Chase {
    pub fn new(chosen: HashSet<JobId>) -> Self {
        let (pending, scan) = (chosen.clone(), Scan::of_everything());
        Self { chosen, pending, scan, empty_scans: 1, must_wait: false, waiting_since: None }
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = JobId> {
        self.chosen.iter().copied()
    }

    /// The pending jobs of the next page. `with_copies` adds the further entries of jobs that have been dealt with.
    /// `None` at the end of a scan.
    pub fn next_page(&mut self, pool: &Pool, with_copies: bool) -> Result<Option<Page>> {
        if self.pending.is_empty() && !(with_copies && self.scan.is_in_retry_or_dead()) {
            return Ok(None);
        }
        let Some(mut page) = self.scan.next_page(pool)? else { return Ok(None) };
        let (wanted, mut in_page) = (if with_copies { &self.chosen } else { &self.pending }, HashSet::new());
        page.entries.retain(|entry| {
            let job = Payload::read(&entry.bytes);
            let (id, job) = (entry.id(job.as_ref()), job.as_ref());
            // A new job can have the jid and the arguments of a failed one.
            let has_failed = |job: &Payload| job.span("error_class").is_some() || active_job_id(job).is_some();
            wanted.contains(&id)
                && (page.place.is_for_failures() || job.is_some_and(has_failed))
                && (with_copies || in_page.insert(id))
        });
        if page.entries.iter().any(|entry| self.is_pending(entry)) {
            self.empty_scans = 0;
        }
        Ok(Some(page))
    }

    /// False if its job had been dealt with before.
    pub fn settle(&mut self, entry: &Entry) -> bool {
        self.pending.remove(&id_of(entry))
    }

    /// The same for a job that may stay where it is, and must not be met again.
    pub fn give_up(&mut self, entry: &Entry) -> bool {
        self.chosen.remove(&id_of(entry));
        self.settle(entry)
    }

    pub fn is_pending(&self, entry: &Entry) -> bool {
        self.pending.contains(&id_of(entry))
    }

    pub fn note_removed_from_list(&mut self, count: usize) {
        self.scan.note_removed(count);
    }

    /// Asks for another scan, and says for how long such scans have gone on.
    pub fn wait(&mut self) -> Duration {
        self.must_wait = true;
        self.waiting_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// Begins the next scan. False if there is no need for one.
    pub fn start_over(&mut self, waker: &Waker) -> bool {
        if std::mem::take(&mut self.must_wait) {
            self.waiting_since.get_or_insert_with(Instant::now);
            waker.pause(PAUSE_BETWEEN_SCANS);
        } else if self.pending.is_empty() || self.empty_scans >= EMPTY_SCANS {
            return false;
        }
        (self.scan, self.empty_scans) = (Scan::of_everything(), self.empty_scans + 1);
        true
    }
}

fn id_of(entry: &Entry) -> JobId {
    entry.id(Payload::read(&entry.bytes).as_ref())
}
