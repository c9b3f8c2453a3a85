//! Follows the GVL for [`gvl`]. With a slice, it also takes the GVL from a computing thread when another thread
//! is back from I/O.
//!
//! The binding reports each thread's dealings with the GVL, and `policy.rs` turns them into a deadline. At the deadline
//! a timer thread interrupts the owner, which then asks [`TimeSlices::must_hand_over`], lets go of the GVL, and calls
//! [`TimeSlices::stay_away`].

pub(crate) mod allocations;
mod groups;
mod policy;

// Not parking_lot: it parks threads in one table for the whole process, which a job's fork could inherit locked.
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use groups::GroupTimes;
use policy::Policy;
pub use policy::{LetGo, ThreadId};

use crate::core::error::Result;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::runtime::service::{Service, Task};
use crate::core::runtime::{Waker, gvl};
use allocations::ThreadAllocations;

/// How long a thread that has handed over waits for the operating system to run the next one.
const LONGEST_ABSENCE: Duration = Duration::from_millis(2);
const UNTIL_WOKEN: Duration = Duration::from_secs(3600);

/// One GVL's time slices. Ruby reports events with its scheduler locked, so no report blocks for long.
pub struct TimeSlices {
    shared: Arc<SharedSlices>,
    /// `None` where time slices are off.
    timer: Option<Service>,
}

struct SharedSlices {
    state: Mutex<SliceState>,
    acquired: Condvar,
    /// The timer sleeps on this. A [`Waker`] yields the CPU before it sleeps, which on a busy machine takes many
    /// slices.
    alarm_changed: Condvar,
}

struct SliceState {
    /// `None` once stopped.
    policy: Option<Policy>,
    /// When the timer thread wakes by itself.
    alarm: Option<Instant>,
    allocations: ThreadAllocations,
}

struct SliceTimer<F> {
    shared: Arc<SharedSlices>,
    slice: Duration,
    interrupt: F,
}

impl TimeSlices {
    /// `slicing` is the slice, and what asks the thread that has the GVL to call [`Self::must_hand_over`]. That must
    /// not block, since it runs with every report waiting. So the owner stays the owner meanwhile.
    pub fn start(
        diagnostics: &Arc<Diagnostics>,
        slicing: Option<(Duration, impl Fn() + Send + 'static)>,
    ) -> Result<Self> {
        let state = Mutex::new(SliceState {
            policy: Some(Policy::new(slicing.as_ref().map(|(slice, _)| *slice))),
            alarm: None,
            allocations: ThreadAllocations::default(),
        });
        let shared = Arc::new(SharedSlices { state, acquired: Condvar::new(), alarm_changed: Condvar::new() });
        let task = slicing.map(|(slice, interrupt)| SliceTimer { shared: Arc::clone(&shared), slice, interrupt });
        let start = |task| Service::start("slice", diagnostics, Waker::default(), task);
        let timer = task.map(start).transpose()?;
        Ok(Self { shared, timer })
    }

    /// Once this returns, no thread is interrupted again.
    pub fn stop(&self) {
        self.timer.iter().for_each(Service::interrupt);
        self.shared.lock().policy = None;
        self.shared.alarm_changed.notify_one();
        gvl::set_saturated_from(None);
    }

    /// Returns once an interrupt that is under way has been made.
    pub fn await_interrupt(&self) {
        drop(self.shared.lock());
    }

    /// Names a thread that shares this GVL. Reports of any other are ignored.
    pub fn watch(&self, thread: ThreadId) {
        self.update(|policy, _| policy.watch(thread));
    }

    /// From now on, the thread's times count towards this group's.
    pub(crate) fn join_group(&self, thread: ThreadId, group: usize) {
        self.update(|policy, _| policy.join_group(thread, group));
    }

    pub(crate) fn times_of_group(&self, group: usize) -> GroupTimes {
        self.update(|policy, now| policy.times_of_group(group, now)).unwrap_or_default()
    }

    pub(crate) fn line_of_group(&self, group: usize) -> usize {
        self.shared.lock().policy.as_ref().map_or(0, |policy| policy.line_of_group(group))
    }

    /// The thread wants the GVL. Whichever thread has woken it reports this.
    pub fn ready(&self, thread: ThreadId) {
        self.update(|policy, now| {
            if gvl::NativeThread::current().was_last_to_acquire_gvl() {
                policy.woken_by_owner(thread, now);
            }
            policy.ready(thread, now);
        });
    }

    /// The thread has the GVL. It must report this itself.
    pub fn acquired(&self, thread: ThreadId) {
        let waited = self.update(|policy, now| policy.acquired(thread, now)).flatten();
        gvl::note_acquired(waited);
        // A thread that is not watched may belong to another Ractor, which has a GVL of its own.
        if waited.is_some() {
            self.shared.lock().allocations.acquired(thread);
        }
        self.shared.acquired.notify_all();
    }

    /// The thread is giving up the GVL.
    pub fn let_go(&self, thread: ThreadId, reason: LetGo) {
        self.update(|policy, now| policy.let_go(thread, reason, now));
    }

    /// The thread has ended.
    pub fn exited(&self, thread: ThreadId) {
        self.update(|policy, _| policy.exited(thread));
        self.shared.lock().allocations.exited(thread);
    }

    /// An interrupt can arrive late, or at another thread.
    pub fn must_hand_over(&self, thread: ThreadId) -> bool {
        self.shared.lock().policy.as_ref().is_some_and(|policy| policy.must_hand_over(thread, Instant::now()))
    }

    /// Keeps a thread that has handed over from asking for the GVL until another has it. Ruby 4.0 gives the GVL
    /// straight back to a thread that returns before the next one has woken.
    pub fn stay_away(&self, thread: ThreadId) {
        let Some(turn) = self.update(|policy, _| policy.handed_over(thread)).flatten() else { return };
        let same_turn = |state: &mut SliceState| state.policy.as_ref().is_some_and(|policy| policy.turn() == turn);
        drop(self.shared.acquired.wait_timeout_while(self.shared.lock(), LONGEST_ABSENCE, same_turn));
    }

    fn update<T>(&self, event: impl FnOnce(&mut Policy, Instant) -> T) -> Option<T> {
        let mut state = self.shared.lock();
        let policy = state.policy.as_mut()?;
        let result = event(policy, Instant::now());
        gvl::set_saturated_from(policy.saturated_from());
        // An alarm that is no longer needed is left to ring: that costs less than a wake-up to cancel it.
        let sooner = policy.deadline().filter(|deadline| state.alarm.is_none_or(|alarm| *deadline < alarm));
        if sooner.is_some() {
            state.alarm = sooner;
            drop(state);
            self.shared.alarm_changed.notify_one();
        }
        Some(result)
    }
}

impl SharedSlices {
    fn lock(&self) -> MutexGuard<'_, SliceState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F: Fn() + Send + 'static> Task for SliceTimer<F> {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let mut state = self.shared.lock();
        let now = Instant::now();
        let Some(policy) = &state.policy else { return UNTIL_WOKEN };
        state.alarm = policy.deadline();
        if state.alarm.is_some_and(|deadline| deadline <= now) {
            (self.interrupt)();
            // An interrupt is for one fiber, which the thread may leave before it sees it.
            state.alarm = Some(now + self.slice);
        }
        let sleep = state.alarm.map_or(UNTIL_WOKEN, |alarm| alarm - now);
        drop(self.shared.alarm_changed.wait_timeout(state, sleep));
        Duration::ZERO
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timer_interrupts_the_holder_until_it_hands_over_and_the_readings_follow() {
        let (interrupt, interrupts) = crossbeam_channel::unbounded();
        let interrupt = move || interrupt.send(()).unwrap();
        let slices = TimeSlices::start(&Arc::default(), Some((Duration::from_millis(1), interrupt))).unwrap();
        let (computing, querying) = (ThreadId(1), ThreadId(2));
        [computing, querying].into_iter().for_each(|thread| slices.watch(thread));
        assert_eq!((gvl::total_wait(), gvl::is_saturated()), (None, false));

        slices.acquired(computing);
        slices.ready(querying);
        for _ in 0..2 {
            interrupts.recv_timeout(Duration::from_secs(30)).unwrap();
        }
        assert!(slices.must_hand_over(computing) && gvl::is_saturated());

        slices.let_go(computing, LetGo::BlockingCall);
        slices.stay_away(computing);
        slices.acquired(querying);
        assert!(gvl::total_wait().unwrap() > Duration::ZERO && gvl::is_saturated());

        slices.stop();
        assert!(!slices.must_hand_over(computing) && !gvl::is_saturated());
    }
}
