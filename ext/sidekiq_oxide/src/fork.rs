//! Keeps a forked child away from its parent's native state, whose threads are gone and whose locks may be held.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering};

use magnus::{Error, Ruby};

use crate::convert;

/// Rises in each child. Cheaper to read for every job than the pid.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub fn watch() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::SeqCst);
        #[cfg(ruby_gte_3_3)]
        crate::gvl_hooks::forget();
        if let Some(fd) = oxide::features::telemetry::endpoint::take_listener_fd() {
            // SAFETY: the thread that owns the listener does not exist in the child, so nothing else closes it.
            unsafe { libc::close(fd) };
        }
    }
    // SAFETY: the handler uses only atomics and close, which are async-signal-safe. Ruby never unloads extensions.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// A value that only the process that made it may use or drop.
pub struct Owned<T> {
    generation: u32,
    value: ManuallyDrop<T>,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { generation: GENERATION.load(Ordering::Relaxed), value: ManuallyDrop::new(value) }
    }

    pub fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Ordering::Relaxed)
    }

    /// The way into the crate. A child gets the default instead, and a panic becomes an ordinary Ruby error.
    pub fn with<R: Default>(&self, ruby: &Ruby, call: impl FnOnce(&T) -> Result<R, Error>) -> Result<R, Error> {
        if self.is_inherited() { Ok(R::default()) } else { guarded(ruby, || call(&self.value)) }
    }

    /// [`Self::with`] for a call that cannot fail.
    pub fn run<R: Default>(&self, ruby: &Ruby, call: impl FnOnce(&T) -> R) -> Result<R, Error> {
        self.with(ruby, |value| Ok(call(value)))
    }

    /// Makes a new native object from this one.
    pub fn derive<R>(&self, ruby: &Ruby, call: impl FnOnce(&T) -> Result<R, Error>) -> Result<Owned<R>, Error> {
        let value = self.with(ruby, |value| call(value).map(Some))?;
        value.map(Owned::new).ok_or_else(|| convert::raise(ruby, "Error", "this belongs to the parent process".into()))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: the value is dropped here only, and nothing uses it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}

/// magnus would raise a panic as `fatal`, which Sidekiq's loops do not rescue.
pub fn guarded<R>(ruby: &Ruby, call: impl FnOnce() -> Result<R, Error>) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        Err(convert::raise(
            ruby,
            "Error",
            format!("internal error: {}", oxide::core::runtime::service::panic_message(panic.as_ref())),
        ))
    })
}
