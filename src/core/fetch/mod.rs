//! Reliable, batched fetch.
//!
//! Sidekiq's threads take jobs from a short buffer and never touch Redis. One fetch thread moves jobs between
//! the queues and this process's working set, and sleeps until Redis announces that an empty queue has changed.

mod buffer;
mod capsule_buffer;
mod delivery;
mod exchange;
mod fetch_loop;
mod idle_threads;
mod idleness;
mod order;
mod pace;
mod peers;
mod queue_state;
mod reserve;
mod restrictions;
mod settling;
mod size;
mod standby;
mod state;
mod wait_lists;
mod wakeup;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::core::admission::{Gate, Neighbours, Quarantine};
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::store::keys;
use crate::core::working_set::{Journal, Queues, Run};
use capsule_buffer::CapsuleBuffer;
pub use delivery::{Delivery, Next};
pub(crate) use fetch_loop::{FetchThread, start};
use order::QueueOrder;
pub(crate) use restrictions::{Follower, Haste};
pub use settling::StartStep;
pub(crate) use size::{Activity, Size};
use state::FetchState;
pub(crate) use wait_lists::Sorter;
pub use wait_lists::WaitListAccess;

/// The settings of [`Fetcher`].
#[derive(Deserialize)]
pub(crate) struct FetchSettings {
    pub lease: Seconds,
    max_recoveries: u32,
    idle_backoff: Seconds,
    /// Empty where something else fetches.
    capsules: Vec<Capsule>,
}

/// One of Sidekiq's capsules.
#[derive(Deserialize)]
struct Capsule {
    #[serde(default)]
    name: String,
    /// Each name is repeated by its weight.
    queues: Vec<String>,
    strict: bool,
    concurrency: usize,
}

/// How the fetcher stands at one moment.
pub(crate) struct FetchStatus {
    pub capsules: Vec<CapsuleStatus>,
    pub buffered: usize,
    /// Quarantined jobs, and ended ones whose settlement Redis refuses.
    pub stalled: usize,
    pub is_quiet: bool,
    pub has_lease: bool,
    /// Whether it moves jobs from their queues to wait lists.
    pub diverts: bool,
}

#[derive(Serialize)]
pub(crate) struct CapsuleStatus {
    pub name: String,
    /// How many jobs its threads have.
    pub running: usize,
    #[serde(flatten)]
    pub size: Size,
}

impl FetchStatus {
    /// False where something else fetches.
    pub fn serves_queues(&self) -> bool {
        !self.capsules.is_empty()
    }

    pub fn running_in_all(&self) -> usize {
        self.capsules.iter().map(|capsule| capsule.running).sum()
    }
}

/// Hands jobs to Sidekiq's threads, and takes their settlements. A capsule is named by its position in the settings.
pub struct Fetcher {
    state: Mutex<FetchState>,
    pub(crate) queues: Arc<Queues>,
    capsule_names: Vec<String>,
    pub(crate) lease: Duration,
    max_recoveries: u32,
    fetch_loop: Waker,
    /// Set by the lease thread, for the fetch thread to register again.
    lease_lost: AtomicBool,
    gates: Vec<Arc<dyn Gate>>,
    journal: OnceLock<Box<dyn Journal>>,
    diagnostics: Arc<Diagnostics>,
}

impl Fetcher {
    pub(crate) fn new(
        settings: &FetchSettings,
        gates: Vec<Arc<dyn Gate>>,
        neighbours: Option<&'static dyn Neighbours>,
        diagnostics: &Arc<Diagnostics>,
    ) -> Self {
        let FetchSettings { lease: Seconds(lease), max_recoveries, idle_backoff, .. } = *settings;
        let (mut queues, fetch_loop, now) = (Queues::default(), Waker::default(), Instant::now());
        let capsules = settings.capsules.iter().map(|capsule| {
            let order = QueueOrder::new(capsule.queues.iter().map(|name| queues.add(name)), capsule.strict);
            CapsuleBuffer::new(order, capsule.concurrency, idle_backoff.0, now)
        });
        let (capsules, quarantine) = (capsules.collect(), Quarantine::new(max_recoveries, lease, neighbours));
        Self {
            state: Mutex::new(FetchState::new(capsules, queues.ids().len(), quarantine, fetch_loop.clone(), now)),
            queues: Arc::new(queues),
            capsule_names: settings.capsules.iter().map(|capsule| capsule.name.clone()).collect(),
            lease,
            max_recoveries,
            fetch_loop,
            lease_lost: AtomicBool::new(false),
            gates,
            journal: OnceLock::new(),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Only the first counts.
    pub(crate) fn keep_journal(&self, journal: Box<dyn Journal>) {
        self.journal.get_or_init(|| journal);
    }

    /// Every queue that a capsule serves.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.ids().map(|queue| self.queues.name(queue))
    }

    /// Leaves the queues with these keys alone, until it is called again.
    pub fn avoid(&self, capsule: usize, queue_keys: &[String]) {
        let names = queue_keys.iter().filter_map(|key| key.strip_prefix(keys::QUEUE_PREFIX));
        let mut state = self.state.lock();
        state.capsules[capsule].avoided = names.filter_map(|name| self.queues.id(name)).collect();
        state.look_again(Instant::now());
    }

    /// Takes no more work, and returns the jobs that have not started.
    pub(crate) fn quiet(&self) {
        let mut state = self.state.lock();
        state.quiet = true;
        state.give_back(|_| true, Instant::now());
        state.capsules.iter().for_each(|capsule| capsule.threads.wake_all());
        state.wake_awaiting_redis();
        self.fetch_loop.wake();
    }

    /// Redis renewed the lease on a request that was sent at `asked`.
    pub(crate) fn lease_renewed(&self, asked: Instant) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let had_lapsed = state.lease_ends <= now;
        state.lease_ends = state.lease_ends.max(asked + self.lease);
        state.post_renewals(now);
        if had_lapsed {
            state.look_again(now);
            state.capsules.iter().for_each(|capsule| capsule.threads.wake_next());
        }
    }

    /// The lease is gone: a peer has recovered our jobs, or Redis has lost its data.
    pub(crate) fn lease_lost(&self) {
        self.lease_lost.store(true, Ordering::SeqCst);
        self.fetch_loop.wake();
    }

    pub(crate) fn status(&self) -> FetchStatus {
        let state = self.state.lock();
        let capsules = self.capsule_names.iter().cloned().zip(&state.capsules);
        let capsules =
            capsules.map(|(name, capsule)| CapsuleStatus { name, running: capsule.running, size: capsule.size });
        FetchStatus {
            capsules: capsules.collect(),
            buffered: state.capsules.iter().map(|capsule| capsule.buffer.len()).sum(),
            stalled: state.ledger.refused() + state.quarantine.waiting(),
            is_quiet: state.quiet,
            has_lease: Instant::now() < state.lease_ends,
            diverts: state.wait_lists.diverts && !state.capsules.is_empty() && !state.quiet,
        }
    }

    /// Describes the jobs that threads have taken. `describe` runs under the fetcher's lock.
    pub(crate) fn runs<T>(&self, describe: impl FnMut(&Run) -> Option<T>) -> Vec<T> {
        self.state.lock().ledger.runs().filter_map(describe).collect()
    }
}
