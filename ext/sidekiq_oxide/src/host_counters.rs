//! Lends the crate the counters that take a call into Ruby or libc.

use std::sync::OnceLock;

use magnus::Ruby;
use magnus::rb_sys::AsRawValue;
use oxide::features::telemetry::costs::HostCounters;

/// A static symbol, which the garbage collector neither frees nor moves.
static ALLOCATED_OBJECTS_KEY: OnceLock<rb_sys::VALUE> = OnceLock::new();

pub fn install(ruby: &Ruby) {
    let key = ruby.sym_new("total_allocated_objects");
    // Another collector than Ruby's own, such as MMTk, raises for this key.
    if ruby.gc_stat(key).is_ok() {
        let _ = ALLOCATED_OBJECTS_KEY.set(key.as_raw());
    }
    // SAFETY: this only reads a constant of the system.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs();
    let allocated_objects = ALLOCATED_OBJECTS_KEY.get().map(|_| allocated_objects as fn() -> u64);
    HostCounters { allocated_objects, thread_page_faults: THREAD_PAGE_FAULTS, page_size }.install();
}

fn allocated_objects() -> u64 {
    // SAFETY: the crate calls this under the GVL. `install` has seen that the key is known, and has had Ruby set up its
    // table of keys, so the call neither raises nor allocates.
    ALLOCATED_OBJECTS_KEY.get().map_or(0, |key| unsafe { rb_sys::rb_gc_stat(*key) } as u64)
}

#[cfg(target_os = "linux")]
const THREAD_PAGE_FAULTS: Option<fn() -> u64> = Some(|| {
    // SAFETY: zeroes are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    usage.ru_minflt.unsigned_abs()
});

#[cfg(not(target_os = "linux"))]
const THREAD_PAGE_FAULTS: Option<fn() -> u64> = None;
