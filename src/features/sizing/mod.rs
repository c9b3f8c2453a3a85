//! With `max_concurrency`, each capsule runs as many jobs at once as help.
//!
//! A thread that needs no GVL takes the readings, `controller.rs` decides, and the fetcher lets only that many jobs run.
//! Ruby starts and ends Sidekiq's processors to match, and tells of the app's connection pools.

mod budget;
mod controller;
mod cores;
mod demand;
mod sizer;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::core::error::Result;
use crate::core::fetch::Fetcher;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::runtime::service::Service;
use crate::features::time_slice::{ThreadId, TimeSlices};
use cores::Roster;
use sizer::Sizer;

const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings of [`Sizing`].
#[derive(Deserialize)]
pub struct SizingSettings {
    max_concurrency: usize,
    /// In megabytes.
    max_memory: Option<u64>,
    /// The fetcher's positions of the capsules to size.
    capsules: Vec<usize>,
}

/// What only Ruby can see of a capsule.
#[derive(Clone, Copy, Default)]
pub struct Shortages {
    /// Threads that wait for a pooled connection.
    pub awaiting_pool: usize,
    /// Every connection of some database pool is in use.
    pub pool_is_full: bool,
    /// Set while the system refuses it more threads than this.
    pub most_threads: Option<usize>,
}

/// What Ruby and the sizing thread tell each other of one capsule.
#[derive(Default)]
struct Shared {
    roster: Mutex<Roster>,
    shortages: Mutex<Shortages>,
    threads_needed: AtomicUsize,
}

/// Sizes one worker's capsules. Here a capsule is named by its place in [`SizingSettings`].
pub struct Sizing {
    capsules: Vec<Arc<Shared>>,
    gvl: &'static TimeSlices,
    service: Service,
}

impl Sizing {
    pub(crate) fn start(
        settings: &SizingSettings,
        fetcher: &Arc<Fetcher>,
        gvl: &'static TimeSlices,
        diagnostics: &Arc<Diagnostics>,
    ) -> Result<Self> {
        let capsules = Vec::from_iter(settings.capsules.iter().map(|_| Arc::default()));
        let sizer = Sizer::new(settings, &capsules, fetcher, gvl);
        Ok(Self { capsules, gvl, service: Service::start("sizing", diagnostics, Waker::default(), sizer)? })
    }

    /// A new thread serves the capsule. `native_id` is the system's name for it.
    pub fn enlist(&self, capsule: usize, thread: ThreadId, native_id: Option<u32>) {
        self.gvl.join_group(thread, capsule);
        native_id.inspect(|id| self.capsules[capsule].roster.lock().add(*id));
    }

    /// The thread is ending.
    pub fn discharge(&self, capsule: usize, native_id: u32) {
        self.capsules[capsule].roster.lock().remove(native_id);
    }

    /// Takes Ruby's news, and returns how many threads the capsule should have.
    pub fn threads_needed(&self, capsule: usize, shortages: Shortages) -> usize {
        *self.capsules[capsule].shortages.lock() = shortages;
        self.capsules[capsule].threads_needed.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Ends the thread. The sizes stay as they are.
    pub fn stop(&self) {
        self.service.join(Instant::now() + STOP_TIMEOUT);
    }
}
