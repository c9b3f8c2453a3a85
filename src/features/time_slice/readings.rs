//! What the rest of the core may read of the GVL. A process has one GVL, so these are globals, and take no lock.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const NEVER: u64 = u64::MAX;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
/// In nanoseconds since [`EPOCH`]. A thread that computes causes no event, so this can lie in the future.
static SATURATED_FROM: AtomicU64 = AtomicU64::new(NEVER);

thread_local! {
    /// Set each time that the GVL is acquired, so it follows an M:N thread from one native thread to the next.
    static WAITED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// How long the calling Ruby thread has waited for the GVL in all. `None` where Ruby has no GVL hooks.
pub fn gvl_wait() -> Option<Duration> {
    WAITED.get()
}

/// Whether a thread that has run for 5 ms without blocking holds the GVL or waits for it. A flood of short jobs counts
/// too. Any thread may ask. False where Ruby has no GVL hooks.
pub fn gvl_is_saturated() -> bool {
    let from = SATURATED_FROM.load(Ordering::Acquire);
    from != NEVER && from <= nanoseconds(Instant::now())
}

/// For a forked child, which has none of the threads that saturated its parent. Async-signal-safe.
pub fn forget_saturation() {
    SATURATED_FROM.store(NEVER, Ordering::Release);
}

pub(super) fn set_gvl_wait(waited: Option<Duration>) {
    WAITED.set(waited);
    crate::features::running::NativeThread::note_gvl_acquired();
}

pub(super) fn set_saturated_from(from: Option<Instant>) {
    SATURATED_FROM.store(from.map_or(NEVER, nanoseconds), Ordering::Release);
}

fn nanoseconds(time: Instant) -> u64 {
    (time - *EPOCH).as_nanos().try_into().unwrap_or(NEVER)
}
