//! Decides which of a capsule's threads run.
//!
//! In a flood of short jobs that never leave the GVL, more threads only take turns and starve the
//! threads that do I/O. So one thread is active: it passes the GVL after each short run of jobs, and the others sleep
//! until the head of the buffer has waited. Any other work wakes every thread, as on stock.

use std::cell::Cell;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crate::core::runtime::{Waker, clock};

const RUN: Duration = Duration::from_micros(400);
/// With no job started for this long, the active thread is taken to be blocked.
const STALL: Duration = Duration::from_millis(1);
/// The share of a run spent on the CPU above which another thread would not help.
const SATURATED: f64 = 0.75;
/// A run looks idle too if the operating system took the CPU away, so it takes several to end a flood.
const IDLE_RUNS_UNTIL_CALM: u8 = 2;

#[derive(Clone, Copy)]
struct Streak {
    began: Instant,
    cpu: Duration,
    jobs: u32,
}

thread_local! {
    static CURRENT_RUN: Cell<Option<Streak>> = const { Cell::new(None) };
}

/// Counts a job towards the calling thread's run. When the run is over, says whether it saturated the GVL.
pub(super) fn count_job_in_run(now: Instant) -> Option<bool> {
    let run = CURRENT_RUN.get().unwrap_or_else(|| Streak { began: now, cpu: clock::thread_cpu(), jobs: 0 });
    let elapsed = now - run.began;
    if elapsed < RUN {
        CURRENT_RUN.set(Some(Streak { jobs: run.jobs + 1, ..run }));
        return None;
    }
    CURRENT_RUN.set(None);
    // One long job may have used its CPU outside the GVL, where more threads do help.
    Some(run.jobs > 1 && clock::thread_cpu().saturating_sub(run.cpu) > elapsed.mul_f64(SATURATED))
}

pub(super) struct IdleThreads {
    /// The last to go idle is the first to wake, which keeps few threads warm.
    idle: Vec<Waker>,
    /// How many more idle runs would end the flood; zero outside one.
    flood: u8,
    /// The one thread that runs a flood, and when it last ended a run.
    active: Option<(ThreadId, Instant)>,
    last_start: Instant,
}

impl IdleThreads {
    pub fn new(now: Instant) -> Self {
        Self { idle: Vec::new(), flood: 0, active: None, last_start: now }
    }

    pub fn idle(&self) -> usize {
        self.idle.len()
    }

    /// Ends the calling thread's run. False if it should go idle, because another is the active thread of a flood.
    pub fn end_run(&mut self, saturated: bool, now: Instant) -> bool {
        if !saturated {
            self.flood = self.flood.saturating_sub(1);
            return true;
        }
        self.flood = IDLE_RUNS_UNTIL_CALM;
        let me = std::thread::current().id();
        let replaced = self.active.is_some_and(|(active, seen)| active != me && now - seen < STALL * 4);
        if !replaced {
            self.active = Some((me, now));
        }
        !replaced
    }

    pub fn join_idle(&mut self, waker: &Waker) {
        CURRENT_RUN.set(None);
        self.active.take_if(|(active, _)| *active == std::thread::current().id());
        self.idle.push(waker.clone());
    }

    pub fn leave_idle(&mut self, waker: &Waker) {
        self.idle.retain(|idle| !idle.is(waker));
    }

    /// When this idle thread may take a buffered job; `None` until it is next in line.
    pub fn may_start_at(&self, waker: &Waker, now: Instant) -> Option<Instant> {
        let at = if self.flood > 0 && self.active.is_some() { self.last_start + STALL } else { now };
        self.idle.last().is_some_and(|next| next.is(waker)).then_some(at)
    }

    pub fn last_start(&self) -> Instant {
        self.last_start
    }

    pub fn note_start(&mut self, now: Instant) {
        self.last_start = now;
    }

    pub fn note_woken(&mut self, now: Instant) {
        self.active = Some((std::thread::current().id(), now));
    }

    /// Each woken thread wakes the next, for as long as there are jobs.
    pub fn wake_next(&self) {
        if let Some(waker) = self.idle.last() {
            waker.wake();
        }
    }

    pub fn wake_all(&self) {
        self.idle.iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_thread_to_go_idle_is_the_first_to_start() {
        let (now, first, last) = (Instant::now(), Waker::default(), Waker::default());
        let mut threads = IdleThreads::new(now);
        [&first, &last].into_iter().for_each(|waker| threads.join_idle(waker));
        assert_eq!([threads.may_start_at(&first, now), threads.may_start_at(&last, now)], [None, Some(now)]);
        threads.leave_idle(&last);
        assert_eq!(threads.may_start_at(&first, now), Some(now));
    }

    #[test]
    fn in_a_flood_an_idle_thread_starts_only_if_the_active_one_stalls_or_the_flood_ends() {
        let (now, idle) = (Instant::now(), Waker::default());
        let mut threads = IdleThreads::new(now);
        threads.join_idle(&idle);
        assert!(threads.end_run(true, now));
        assert_eq!(threads.may_start_at(&idle, now), Some(now + STALL));
        (0..IDLE_RUNS_UNTIL_CALM).for_each(|_| assert!(threads.end_run(false, now)));
        assert_eq!(threads.may_start_at(&idle, now), Some(now));
    }

    #[test]
    fn a_second_saturated_thread_goes_idle_until_the_active_one_has_been_silent() {
        let now = Instant::now();
        let mut threads = IdleThreads::new(now);
        assert!(std::thread::scope(|scope| scope.spawn(|| threads.end_run(true, now)).join().unwrap()));
        assert_eq!([now, now + STALL * 4].map(|at| threads.end_run(true, at)), [false, true]);
    }
}
