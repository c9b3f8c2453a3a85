//! How many jobs fit in the memory. It reads no clock.
//!
//! A job can take its memory at any time until it ends, so the room that is left now says little. This goes by the most
//! that jobs have lately taken, and by how many they were.

use super::demand::blend;

pub(super) const MEGABYTE: f64 = (1 << 20) as f64;
/// Before any job has ended, each is expected to need this much, and less as time shows otherwise.
const UNKNOWN_JOB_BYTES: f64 = 256.0 * MEGABYTE;
/// A thread's stacks.
const LEAST_JOB_BYTES: f64 = MEGABYTE / 4.0;
/// The seconds after which a job is taken to show in the memory, and those over which a peak is forgotten.
const SETTLING_SPAN: f64 = 3.0;
const PEAK_SPAN: f64 = 60.0;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Memory {
    /// What the process may still take. It is negative where it has taken too much.
    pub room: f64,
    /// What it has taken since before its first job.
    pub grown: f64,
}

#[derive(Default)]
pub(super) struct Budget {
    /// How many jobs are known to fit.
    base: f64,
    settled: f64,
    most_settled: f64,
    most_grown: f64,
    has_seen_an_end: bool,
    seconds: f64,
}

impl Budget {
    pub fn new(base: usize) -> Self {
        Self { base: base as f64, ..Self::default() }
    }

    pub fn update(&mut self, running: f64, any_ended: bool, memory: Option<Memory>, seconds: f64) {
        blend(&mut self.settled, running, seconds, SETTLING_SPAN);
        let grown = memory.map_or(0.0, |memory| memory.grown);
        for (most, now) in [(&mut self.most_settled, self.settled), (&mut self.most_grown, grown)] {
            blend(most, now, seconds, PEAK_SPAN);
            *most = most.max(now);
        }
        self.has_seen_an_end |= any_ended;
        self.seconds += seconds;
    }

    /// New jobs get half of the room, since they may be larger than those before, and other workers may share it.
    pub fn ceiling(&self, memory: Memory, size: usize) -> usize {
        let (jobs, room) = (self.most_settled.max(self.base), memory.room + memory.grown - self.most_grown);
        let by_growth = jobs + room / 2.0 / (self.most_grown / jobs).max(LEAST_JOB_BYTES);
        let by_guess = room / 2.0 / UNKNOWN_JOB_BYTES * (1.0 + self.seconds / 2.0);
        let ceiling = if self.has_seen_an_end { by_growth } else { by_growth.min(by_guess) } as usize;
        // Ruby keeps what it has taken, so while there is room, fewer jobs would gain nothing.
        if room > 0.0 { ceiling.max(size) } else { ceiling.min(size) }
    }
}
