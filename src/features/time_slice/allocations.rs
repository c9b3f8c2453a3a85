//! Finds a job's part of Ruby's count of allocated objects, which is one number for the whole process.
//!
//! Only the thread that has the GVL allocates. So where time slices report each change of owner, the count splits
//! exactly. Elsewhere a job that ran beside others gets the share that it had of the process's CPU time.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::ThreadId;
use crate::core::runtime::clock;

/// Reads the count, once the binding has said how.
pub(crate) static COUNTER: OnceLock<fn() -> u64> = OnceLock::new();

thread_local! {
    /// What all other threads have allocated. It is set each time that the GVL is acquired, so it follows an M:N thread
    /// from one native thread to the next.
    static BY_OTHER_THREADS: Cell<Option<u64>> = const { Cell::new(None) };
}

fn of_process() -> Option<u64> {
    Some(COUNTER.get()?())
}

/// What each thread allocated in its finished turns with the GVL.
#[derive(Default)]
pub(crate) struct ThreadAllocations {
    totals: HashMap<ThreadId, u64>,
    /// The owner, and the process's count when its turn began.
    turn: Option<(ThreadId, u64)>,
}

impl ThreadAllocations {
    /// The calling thread has just acquired the GVL.
    pub fn acquired(&mut self, thread: ThreadId) {
        BY_OTHER_THREADS.set(of_process().map(|count| count.saturating_sub(self.begin_turn(thread, count))));
    }

    pub fn exited(&mut self, thread: ThreadId) {
        self.totals.remove(&thread);
        self.turn.take_if(|(owner, _)| *owner == thread);
    }

    /// Returns what the thread has allocated so far.
    fn begin_turn(&mut self, thread: ThreadId, count: u64) -> u64 {
        if let Some((previous, began)) = self.turn.replace((thread, count)) {
            *self.totals.entry(previous).or_default() += count.saturating_sub(began);
        }
        self.totals.get(&thread).copied().unwrap_or(0)
    }
}

/// The count as a job starts.
pub(crate) enum StartCount {
    OfThread(u64),
    OfProcess { count: u64, cpu: Duration },
}

/// A job's objects, by whether another job ran at the same time.
#[derive(Clone, Copy)]
pub(crate) struct Allocations {
    pub if_alone: u64,
    pub if_overlapped: u64,
}

impl StartCount {
    pub fn read(now: Instant) -> Option<Self> {
        let count = of_process()?;
        Some(match BY_OTHER_THREADS.get() {
            Some(others) => Self::OfThread(count.saturating_sub(others)),
            None => Self::OfProcess { count, cpu: clock::rough_process_cpu(now) },
        })
    }

    /// `job_cpu` is what the job's own thread has used since the start.
    pub fn until(self, now: Instant, job_cpu: Duration) -> Option<Allocations> {
        let count = of_process()?;
        Some(match self {
            Self::OfThread(before) => {
                let own = count.saturating_sub(BY_OTHER_THREADS.get()?).saturating_sub(before);
                Allocations { if_alone: own, if_overlapped: own }
            }
            Self::OfProcess { count: before, cpu } => {
                let (all, process_cpu) =
                    (count.saturating_sub(before), clock::rough_process_cpu(now).saturating_sub(cpu));
                let share = if job_cpu < process_cpu { job_cpu.div_duration_f64(process_cpu) } else { 1.0 };
                Allocations { if_alone: all, if_overlapped: (all as f64 * share).round() as u64 }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_turn_goes_to_its_holder_and_a_new_thread_at_an_old_address_starts_afresh() {
        let (mut threads, first, second) = (ThreadAllocations::default(), ThreadId(1), ThreadId(2));
        let turns = [(first, 100), (second, 130), (first, 135), (first, 140), (second, 150)];
        assert_eq!(turns.map(|(thread, count)| threads.begin_turn(thread, count)), [0, 0, 30, 35, 5]);
        threads.exited(second);
        assert_eq!([threads.begin_turn(second, 170), threads.begin_turn(first, 171)], [0, 45]);
    }
}
