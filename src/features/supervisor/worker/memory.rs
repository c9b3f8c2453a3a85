//! Checks a worker's resident memory against `max_memory`.

use std::time::{Duration, Instant};

use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::memory::resident_bytes;
use crate::features::supervisor::channel::Bloat;
use crate::features::telemetry::readings::Readings;

const MEGABYTE: u64 = 1 << 20;
const MOST_CLASSES_NAMED: usize = 3;
/// This is also the shortest life of a worker, so that jobs which bloat at once cannot cause a storm of forks.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct MemoryLimit {
    megabytes: u64,
    watch: MemoryWatch,
}

enum MemoryWatch {
    New,
    /// With the time of the next check.
    Watching(Instant),
    /// With the size that was found.
    Passed(u64),
    NotApplied,
}

impl MemoryLimit {
    pub fn new(megabytes: u64) -> Self {
        Self { megabytes, watch: MemoryWatch::New }
    }

    /// `at_boot` is the worker's size before its first job.
    pub fn check(&mut self, at_boot: Option<u64>, readings: &Readings) -> Option<Bloat> {
        let (now, limit) = (Instant::now(), self.megabytes);
        match self.watch {
            MemoryWatch::New => {
                self.watch = self.obstacle(at_boot).map_or(MemoryWatch::Watching(now + CHECK_INTERVAL), |obstacle| {
                    readings.diagnostics.report(Event::Error(format!("max_memory is not applied: {obstacle}")));
                    MemoryWatch::NotApplied
                });
            }
            MemoryWatch::Watching(due) if now >= due => {
                let excessive = resident_megabytes().filter(|size| *size > limit);
                self.watch = excessive.map_or(MemoryWatch::Watching(now + CHECK_INTERVAL), MemoryWatch::Passed);
            }
            _ => {}
        }
        let MemoryWatch::Passed(size) = self.watch else { return None };
        let size = format!("it uses {size} MB, and max_memory is {limit} MB");
        Some(Bloat { size, classes: classes_that_grew_most(readings) })
    }

    /// Threads and their first use of shared libraries add a little to any worker, hence the tenth to spare.
    fn obstacle(&self, at_boot: Option<u64>) -> Option<String> {
        let Some(at_boot) = at_boot else { return Some("it needs Linux's /proc".to_owned()) };
        (at_boot + at_boot / 10 >= self.megabytes).then(|| {
            format!("a new worker uses {at_boot} MB, so a limit of {} MB would replace it without end", self.megabytes)
        })
    }
}

fn classes_that_grew_most(readings: &Readings) -> Option<String> {
    let largest = readings.jobs.largest_memory_growth(MOST_CLASSES_NAMED);
    let noticeable = largest.iter().filter(|(_, bytes)| *bytes >= MEGABYTE);
    let named: Vec<_> =
        noticeable.map(|(class, bytes)| format!("{} ({} MB)", class.escape_debug(), bytes / MEGABYTE)).collect();
    (!named.is_empty()).then(|| named.join(", "))
}

pub(super) fn resident_megabytes() -> Option<u64> {
    Some(resident_bytes()? / MEGABYTE)
}
