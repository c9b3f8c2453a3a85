//! Finds the jobs that made the process's resident memory grow.
//!
//! Memory becomes resident when a thread first touches it, which is a page fault, and Linux counts those for each
//! thread. So a job that ends claims the growth that no job has claimed yet, up to the pages that its thread touched.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::COUNTERS;
use crate::features::telemetry::jobs::Series;

/// A reading costs system calls. After a job shorter than this there is one only if the thread's last reading is
/// [`OLDEST_READING`] old, so in a flood a sample of the jobs answers for the rest.
const SHORT_JOB: Duration = Duration::from_micros(200);
const OLDEST_READING: Duration = Duration::from_millis(2);
const RECENT_CLAIMS: usize = 64;

thread_local! {
    /// When this thread last read its page faults, and their count.
    static LAST_READING: Cell<Option<(Instant, u64)>> = const { Cell::new(None) };
}

/// Empty before the first job, and on a system without `/proc`.
#[derive(Default)]
pub(crate) struct MemoryGrowth(OnceLock<Option<Meter>>);

struct Meter {
    statm: File,
    claims: Mutex<Claims>,
}

#[derive(Default)]
struct Claims {
    /// The resident bytes that were there before the first job, or that a job has claimed.
    accounted: u64,
    /// Each series' claims, less what the process has given back.
    kept: HashMap<Series, u64>,
    recent: VecDeque<(Series, u64)>,
}

impl MemoryGrowth {
    /// Growth counts from the first call.
    pub fn note_job_start(&self) {
        self.0.get_or_init(|| {
            let statm = File::open("/proc/self/statm").ok()?;
            let claims = Claims { accounted: resident_bytes(&statm)?, ..Claims::default() };
            Some(Meter { statm, claims: Mutex::new(claims) })
        });
    }

    /// The bytes that the job which has just ended on this thread has added.
    pub fn claim(&self, series: Series, elapsed: Duration, now: Instant) -> Option<u64> {
        let (meter, counters, last) = (self.0.get()?.as_ref()?, COUNTERS.get()?, LAST_READING.get());
        let read_faults = counters.thread_page_faults?;
        if elapsed < SHORT_JOB && last.is_some_and(|(at, _)| now - at < OLDEST_READING) {
            return Some(0);
        }
        let faults = read_faults();
        LAST_READING.set(Some((now, faults)));
        let touched = match faults {
            // A sandbox such as gVisor counts none.
            0 => u64::MAX,
            _ => faults.saturating_sub(last.map_or(0, |(_, faults)| faults)) * counters.page_size,
        };
        // Also after a job that touched nothing: what it freed would otherwise hide the next job's growth.
        let resident = resident_bytes(&meter.statm)?;
        Some(meter.claims.lock().claim(series, touched, resident))
    }

    /// The bytes that each series has added, and that the process still has.
    pub fn kept(&self) -> HashMap<Series, u64> {
        let Some(Some(meter)) = self.0.get() else { return HashMap::default() };
        let resident = resident_bytes(&meter.statm);
        let mut claims = meter.claims.lock();
        resident.into_iter().for_each(|resident| claims.give_back_above(resident));
        claims.kept.clone()
    }
}

impl Claims {
    fn claim(&mut self, series: Series, touched: u64, resident: u64) -> u64 {
        self.give_back_above(resident);
        let growth = touched.min(resident - self.accounted);
        if growth > 0 {
            self.accounted += growth;
            *self.kept.entry(series).or_default() += growth;
            self.recent.truncate(RECENT_CLAIMS - 1);
            self.recent.push_front((series, growth));
        }
        growth
    }

    /// Nothing says whose memory was freed. It is most often a large buffer that has since been collected, so the
    /// largest of the recent claims go first. That keeps a class with such buffers from hiding one that leaks.
    fn give_back_above(&mut self, resident: u64) {
        let mut freed = self.accounted.saturating_sub(resident);
        self.accounted -= freed;
        while freed > 0
            && let Some((series, claim)) = self.recent.iter_mut().max_by_key(|(_, claim)| *claim)
            && *claim > 0
        {
            let taken = freed.min(*claim);
            (freed, *claim) = (freed - taken, *claim - taken);
            self.kept.entry(*series).and_modify(|kept| *kept -= taken);
        }
    }
}

/// Without the pages of mapped files, which the system can take back.
fn resident_bytes(statm: &File) -> Option<u64> {
    let mut buffer = [0; 160];
    let length = statm.read_at(&mut buffer, 0).ok()?;
    let mut pages = str::from_utf8(&buffer[..length]).ok()?.split(' ').skip(1).map(str::parse::<u64>);
    let (resident, of_files) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(of_files) * COUNTERS.get()?.page_size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::telemetry::jobs::JobMetrics;

    fn two_series() -> [Series; 2] {
        let jobs = JobMetrics::default();
        ["First", "Second"].map(|class| jobs.series("default", class))
    }

    #[test]
    fn a_job_claims_no_more_than_it_touched_and_no_more_than_is_unclaimed() {
        let ([waiting, growing], mut claims) = (two_series(), Claims { accounted: 100, ..Claims::default() });
        assert_eq!(claims.claim(waiting, 1, 150), 1);
        assert_eq!(claims.claim(growing, 80, 150), 49);
        assert_eq!(claims.claim(growing, 80, 150), 0);
    }

    #[test]
    fn buffers_that_are_freed_later_do_not_hide_a_leak() {
        let ([leaking, buffering], mut claims) = (two_series(), Claims::default());
        for leaked in 1..=200 {
            claims.claim(buffering, 100, leaked - 1 + 100);
            claims.claim(leaking, 1, leaked + 100);
            claims.give_back_above(leaked);
        }
        assert_eq!([claims.kept[&leaking], claims.kept[&buffering]], [200, 0]);
        assert_eq!(claims.recent.len(), RECENT_CLAIMS);
    }
}
