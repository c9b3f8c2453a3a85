//! Decides which of a capsule's threads run.
//!
//! In a flood of short jobs that never leave the GVL, more threads only take turns and starve the
//! threads that do I/O. So one thread serves, passing the GVL after each turn, and the others sleep
//! until the head of the buffer has waited. Any other work wakes every thread, as on stock.

use std::cell::Cell;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crate::Waker;
use crate::runtime::clock;

const TURN: Duration = Duration::from_micros(400);
/// With no job started for this long, the server is taken to be blocked.
const STALL: Duration = Duration::from_millis(1);
/// The share of a turn spent on the CPU above which another thread would not help.
const SATURATED: f64 = 0.75;
/// One idle turn can be the operating system's doing.
const IDLE_TURNS_UNTIL_CALM: u8 = 2;

#[derive(Clone, Copy)]
struct Turn {
    began: Instant,
    cpu: Duration,
    jobs: u32,
}

thread_local! {
    static CURRENT_TURN: Cell<Option<Turn>> = const { Cell::new(None) };
}

/// Counts a job towards the calling thread's turn. When the turn is over, says whether it saturated the GVL.
pub(super) fn advance_turn(now: Instant) -> Option<bool> {
    let turn = CURRENT_TURN.get().unwrap_or_else(|| Turn { began: now, cpu: clock::thread_cpu(), jobs: 0 });
    let elapsed = now - turn.began;
    if elapsed < TURN {
        CURRENT_TURN.set(Some(Turn { jobs: turn.jobs + 1, ..turn }));
        return None;
    }
    CURRENT_TURN.set(None);
    // One long job may have used its CPU outside the GVL, where more threads do help.
    Some(turn.jobs > 1 && clock::thread_cpu().saturating_sub(turn.cpu) > elapsed.mul_f64(SATURATED))
}

pub(super) struct IdleThreads {
    /// The last to go idle is the first to wake, which keeps few threads warm.
    idle: Vec<Waker>,
    /// Zero outside a flood.
    flood: u8,
    server: Option<(ThreadId, Instant)>,
    last_start: Instant,
}

impl IdleThreads {
    pub fn new(now: Instant) -> Self {
        Self { idle: Vec::new(), flood: 0, server: None, last_start: now }
    }

    pub fn idle(&self) -> usize {
        self.idle.len()
    }

    /// Ends the calling thread's turn. False if it should go idle, because another serves the flood.
    pub fn end_turn(&mut self, saturated: bool, now: Instant) -> bool {
        if !saturated {
            self.flood = self.flood.saturating_sub(1);
            return true;
        }
        self.flood = IDLE_TURNS_UNTIL_CALM;
        let me = std::thread::current().id();
        let replaced = self.server.is_some_and(|(server, seen)| server != me && now - seen < STALL * 4);
        if !replaced {
            self.server = Some((me, now));
        }
        !replaced
    }

    pub fn join_idle(&mut self, waker: &Waker) {
        CURRENT_TURN.set(None);
        self.server.take_if(|(server, _)| *server == std::thread::current().id());
        self.idle.push(waker.clone());
    }

    pub fn leave_idle(&mut self, waker: &Waker) {
        self.idle.retain(|idle| !idle.is(waker));
    }

    /// When this idle thread may take a buffered job; `None` until it is next in line.
    pub fn may_start_at(&self, waker: &Waker, now: Instant) -> Option<Instant> {
        let at = if self.flood > 0 && self.server.is_some() { self.last_start + STALL } else { now };
        self.idle.last().is_some_and(|next| next.is(waker)).then_some(at)
    }

    pub fn note_start(&mut self, now: Instant) {
        self.last_start = now;
    }

    pub fn note_woken(&mut self, now: Instant) {
        self.server = Some((std::thread::current().id(), now));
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
