//! What is known of the GVL, where something follows it. A process has one, so these are globals, and take no lock.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const NEVER: u64 = u64::MAX;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
/// In nanoseconds since [`EPOCH`]. A thread that computes causes no event, so this can lie in the future.
static SATURATED_FROM: AtomicU64 = AtomicU64::new(NEVER);
static LAST_GVL_HOLDER: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Set each time that the GVL is acquired, so it follows an M:N thread from one native thread to the next.
    static WAITED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Tells one living thread of the operating system from the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NativeThread(usize);

impl NativeThread {
    /// The address of a thread-local, which costs next to nothing to find.
    pub fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self(MARK.with(|mark| std::ptr::from_ref(mark).addr()))
    }

    /// Never true on a Ruby without GVL hooks.
    pub fn was_last_to_acquire_gvl(self) -> bool {
        self.0 == LAST_GVL_HOLDER.load(Ordering::Relaxed)
    }
}

/// How long the calling Ruby thread has waited for the GVL in all. `None` where Ruby has no GVL hooks.
pub fn total_wait() -> Option<Duration> {
    WAITED.get()
}

/// Whether a thread that has run for 5 ms without blocking has the GVL or waits for it. A flood of short jobs counts
/// too. Any thread may ask. False where Ruby has no GVL hooks.
pub fn is_saturated() -> bool {
    let from = SATURATED_FROM.load(Ordering::Acquire);
    from != NEVER && from <= nanoseconds(Instant::now())
}

/// For a forked child, which has none of the threads that saturated its parent. Async-signal-safe.
pub fn forget_saturation() {
    SATURATED_FROM.store(NEVER, Ordering::Release);
}

pub(crate) fn note_acquired(waited: Option<Duration>) {
    WAITED.set(waited);
    LAST_GVL_HOLDER.store(NativeThread::current().0, Ordering::Relaxed);
}

pub(crate) fn set_saturated_from(from: Option<Instant>) {
    SATURATED_FROM.store(from.map_or(NEVER, nanoseconds), Ordering::Release);
}

fn nanoseconds(time: Instant) -> u64 {
    (time - *EPOCH).as_nanos().try_into().unwrap_or(NEVER)
}
