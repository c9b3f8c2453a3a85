//! Reports Ruby's GVL events to the crate's time slices, and makes a thread hand the GVL over.
//!
//! The hooks are added once and never removed. Adding or removing one takes a lock that a forked child can inherit
//! held, so a supervisor adds them before it forks. Until a worker connects them, each returns at once.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Once, OnceLock};

use oxide::features::time_slice::{LetGo, ThreadId, TimeSlices};
use rb_sys::{
    ID, RUBY_EVENT_THREAD_BEGIN, RUBY_INTERNAL_THREAD_EVENT_EXITED as EXITED,
    RUBY_INTERNAL_THREAD_EVENT_READY as READY, RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED,
    RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED, VALUE, rb_event_flag_t, rb_internal_thread_event_data_t,
    rb_postponed_job_handle_t,
};

/// Ruby's `POSTPONED_JOB_HANDLE_INVALID`.
const NO_HANDLE: rb_postponed_job_handle_t = rb_postponed_job_handle_t::MAX;

/// Null, or a value that is never freed, since a hook may be using it on any thread.
static RUNNING: AtomicPtr<TimeSlices> = AtomicPtr::new(null_mut());

unsafe extern "C" {
    /// Every Ruby exports this, but only the headers of 4.0 and later declare it.
    fn ruby_thread_has_gvl_p() -> c_int;
}

pub fn add(_: &magnus::Ruby) {
    static ADDED: Once = Once::new();
    // SAFETY: the caller has the GVL, the callbacks ignore their data, and Ruby never unloads extensions.
    ADDED.call_once(|| unsafe {
        let events = READY | RESUMED | SUSPENDED | EXITED;
        rb_sys::rb_internal_thread_add_event_hook(Some(on_gvl_event), events, null_mut());
        rb_sys::rb_add_event_hook(Some(on_thread_begin), RUBY_EVENT_THREAD_BEGIN, rb_sys::Qnil.into());
    });
}

/// Returns what interrupts the thread that has the GVL, or `None` if other gems have taken all of Ruby's postponed
/// jobs.
pub fn interrupter(_: &magnus::Ruby) -> Option<impl Fn() + Send + 'static> {
    static HANDLE: OnceLock<rb_postponed_job_handle_t> = OnceLock::new();
    // SAFETY: as in `add`.
    let register = || unsafe { rb_sys::rb_postponed_job_preregister(0, Some(on_interrupt), null_mut()) };
    let handle = Some(*HANDLE.get_or_init(register)).filter(|handle| *handle != NO_HANDLE)?;
    // SAFETY: any thread may call this. It sets a flag in the running fiber, which `time_slice.rs` keeps from being
    // freed meanwhile, and it stops the timer before the VM is.
    Some(move || unsafe { rb_sys::rb_postponed_job_trigger(handle) })
}

/// Sends the events to `slices` from now on. The caller has the GVL, and `threads` are those that share it.
pub fn connect(slices: &'static TimeSlices, threads: impl Iterator<Item = VALUE>) {
    // A boot that failed halfway may have left some running.
    with_running(TimeSlices::stop);
    threads.for_each(|thread| slices.watch(id(thread)));
    RUNNING.store(ptr::from_ref(slices).cast_mut(), Ordering::Release);
    slices.acquired(current_thread());
}

/// Stops `slices`, unless they are stopped already or belong to the parent process.
pub fn disconnect(slices: &TimeSlices) {
    if ptr::eq(slices, RUNNING.load(Ordering::Acquire)) {
        slices.stop();
        RUNNING.store(null_mut(), Ordering::Release);
    }
}

/// For a forked child. Async-signal-safe.
pub fn forget() {
    RUNNING.store(null_mut(), Ordering::Release);
    oxide::core::runtime::gvl::forget_saturation();
}

pub fn running() -> Option<&'static TimeSlices> {
    // SAFETY: the pointer is null or came from a static reference.
    unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
}

/// Calls `call` if time slices are running. Ruby runs hooks between a system call and its look at `errno`, and cannot
/// take a panic.
pub fn with_running(call: impl FnOnce(&TimeSlices)) {
    let Some(slices) = running() else { return };
    // SAFETY: these only read and write `errno`. Unlike libc's, they are right after an M:N thread has moved.
    unsafe {
        let errno = rb_sys::rb_errno();
        let _ = catch_unwind(AssertUnwindSafe(|| call(slices)));
        rb_sys::rb_errno_set(errno);
    }
}

/// Compaction never moves a living thread, so its address names it. The address is never followed.
fn id(thread: VALUE) -> ThreadId {
    ThreadId(thread as usize)
}

pub fn current_thread() -> ThreadId {
    // SAFETY: every caller is a Ruby thread that has the GVL.
    id(unsafe { rb_sys::rb_thread_current() })
}

/// This kind of hook fires only in the Ractor that added it, unlike the GVL's, so it finds the threads that share our
/// GVL.
unsafe extern "C" fn on_thread_begin(_: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
    with_running(|slices| {
        let thread = current_thread();
        slices.watch(thread);
        slices.acquired(thread);
    });
}

/// Runs without the GVL, and for `READY` on whichever thread woke the one that the event is about.
unsafe extern "C" fn on_gvl_event(
    event: rb_event_flag_t,
    data: *const rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    // SAFETY: Ruby passes data that lasts for the call.
    let thread = id(unsafe { (*data).thread });
    with_running(|slices| match event {
        READY => slices.ready(thread),
        RESUMED => slices.acquired(thread),
        SUSPENDED => slices.let_go(thread, reason_to_let_go()),
        EXITED => slices.exited(thread),
        _ => {}
    });
}

fn reason_to_let_go() -> LetGo {
    // SAFETY: any thread may ask. Despite its name, it only tells whether the thread is outside a blocking call.
    if unsafe { ruby_thread_has_gvl_p() } == 0 { LetGo::BlockingCall } else { LetGo::SleepOrPass }
}

/// A postponed job, which Ruby runs wherever it could also switch threads itself.
///
/// Ruby swallows whatever is raised in here. So this must never call `rb_thread_schedule`, or anything else that checks
/// interrupts: it would lose a `Thread#raise`, and with it a timeout or a shutdown.
unsafe extern "C" fn on_interrupt(_: *mut c_void) {
    with_running(|slices| {
        let mut thread = current_thread();
        if slices.must_hand_over(thread) {
            // SAFETY: `thread` outlives the call. This variant checks no interrupts: it returns at once if one is
            // pending, and leaves one that arrives meanwhile for Ruby to raise when this job has returned.
            unsafe { rb_sys::rb_thread_call_without_gvl2(Some(stay_away), (&raw mut thread).cast(), None, null_mut()) };
        }
    });
}

unsafe extern "C" fn stay_away(thread: *mut c_void) -> *mut c_void {
    // SAFETY: `on_interrupt` passes its own `ThreadId`.
    let thread = unsafe { *thread.cast::<ThreadId>() };
    with_running(|slices| slices.stay_away(thread));
    null_mut()
}
