//! What any thread of a worker may know of its supervisor, and tell it. None of this needs the GVL.

mod memory;
mod reporter;
mod template;
mod warmth;

use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reporter::Reporter;
pub use template::{Template, TemplateStep};

use super::channel::{self, Metrics, Report, WorkerIdentity};
use super::siblings::Siblings;
use crate::core::admission::Neighbours;
use crate::core::error::Result;
use crate::core::fetch::Fetcher;
use crate::core::runtime::Waker;
use crate::core::runtime::service::Service;
use crate::features::telemetry::endpoint::Pages;
use crate::features::telemetry::exposition;
use crate::features::telemetry::readings::Readings;

/// The first of a chain that ends with this process's own, and has those of the workers that it is a copy of. A lock
/// around one value would not do, since a fork can leave that taken.
static WORKER: OnceLock<Box<SupervisedWorker>> = OnceLock::new();

/// What a worker knows of the supervisor's settings, and of where it comes from.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// In megabytes.
    pub max_memory: Option<u64>,
    /// How long a shutdown may take.
    pub exit_time: Duration,
    pub refork_after: Option<u64>,
    /// How many templates lie between it and the supervisor.
    pub generation: u32,
}

/// What a worker shows of itself once it has booted.
pub(crate) trait Supervised: Pages + Send + Sync {
    fn readings(&self) -> &Arc<Readings>;
    fn fetcher(&self) -> &Fetcher;
    fn is_idle(&self) -> bool;
}

struct SupervisedWorker {
    /// Tells the worker from a process that one of its jobs forks.
    pid: u32,
    socket: UnixStream,
    siblings: Option<&'static Siblings>,
    terms: Terms,
    /// Keeps the messages of several threads apart.
    sending: Mutex<()>,
    reporter: Mutex<Option<Service>>,
    health: OnceLock<Arc<dyn Supervised>>,
    metrics_address: OnceLock<String>,
    replacement_reason: OnceLock<String>,
    /// Its size before its first job.
    megabytes_at_boot: OnceLock<Option<u64>>,
    must_retire: AtomicBool,
    template_socket: Mutex<Option<UnixStream>>,
    next: OnceLock<Box<SupervisedWorker>>,
}

impl SupervisedWorker {
    fn current() -> Option<&'static Self> {
        Self::last().filter(|worker| worker.pid == std::process::id())
    }

    fn last() -> Option<&'static Self> {
        std::iter::successors(WORKER.get(), |worker| worker.next.get()).last().map(Box::as_ref)
    }

    fn start_reporter(&'static self) -> Result<()> {
        let service = Service::start("reporter", &Arc::default(), Waker::default(), Reporter::new(self)?)?;
        *self.reporter.lock() = Some(service);
        Ok(())
    }

    /// The report is made under the lock, so that older counts never follow newer ones.
    fn send(&self, report: impl FnOnce() -> Report) {
        let _sending = self.sending.lock();
        // It fails only if the supervisor is gone, which the reporter finds out by reading.
        let _ = channel::send(&self.socket, &report());
    }

    fn send_metrics(&self) {
        self.send(|| {
            let [own, fleet] = self.health.get().map(|health| health.readings().families()).unwrap_or_default();
            Report::Metrics(Metrics { own, fleet: exposition::render(fleet) })
        });
    }
}

/// Right after the fork.
pub(super) fn start(socket: UnixStream, siblings: Option<&'static Siblings>, terms: Terms) -> Result<()> {
    let place = SupervisedWorker::last().map_or(&WORKER, |last| &last.next);
    let worker = place.get_or_init(|| {
        Box::new(SupervisedWorker {
            pid: std::process::id(),
            socket,
            siblings,
            terms,
            sending: Mutex::default(),
            reporter: Mutex::default(),
            health: OnceLock::new(),
            metrics_address: OnceLock::new(),
            replacement_reason: OnceLock::new(),
            megabytes_at_boot: OnceLock::new(),
            must_retire: AtomicBool::new(false),
            template_socket: Mutex::default(),
            next: OnceLock::new(),
        })
    });
    worker.start_reporter()
}

/// Whether a supervisor forked this process, and so can replace it.
pub fn is_supervised() -> bool {
    SupervisedWorker::current().is_some()
}

/// Has the supervisor start another worker, send this one TERM, and kill it if it outlasts Sidekiq's shutdown timeout.
/// A kill strikes only the jobs that the caller has marked as hung. The first `reason` is logged, after
/// "Replacing worker 123: ". It does not block. False if there is no supervisor.
pub fn request_replacement(reason: &str) -> bool {
    SupervisedWorker::current().map(|worker| worker.replacement_reason.get_or_init(|| reason.to_owned())).is_some()
}

/// Tells the supervisor whose jobs to recover if this process dies, and where. `redis` is `RedisSettings` as JSON.
pub fn register(identity: String, redis: String) {
    if let Some(worker) = SupervisedWorker::current() {
        worker.send(|| Report::Registration(WorkerIdentity { identity, redis }));
    }
}

/// Has the supervisor stop this worker once it is idle, and not replace it. With `all`, the same for every other.
pub fn report_drain(all: bool) {
    SupervisedWorker::current().inspect(|worker| worker.send(|| Report::Drain { all }));
}

/// Whether another worker has taken this one's place, so that it is to finish its jobs and exit.
pub fn must_retire() -> bool {
    SupervisedWorker::current().is_some_and(|worker| worker.must_retire.load(Ordering::Acquire))
}

/// The last job of a worker that [`must_retire`] has ended. Its time to exit runs from now.
pub fn report_retired() {
    SupervisedWorker::current().inspect(|worker| worker.send(|| Report::Retired));
}

/// The other workers of this one's supervisor.
pub(crate) fn siblings() -> Option<&'static dyn Neighbours> {
    Some(SupervisedWorker::current()?.siblings?)
}

/// Where the supervisor serves this worker's metrics, once it does.
pub(crate) fn metrics_address() -> Option<String> {
    SupervisedWorker::current()?.metrics_address.get().cloned()
}

/// Before the first job starts, so that a job which kills the worker is not taken for an app that cannot boot.
pub(crate) fn report_boot(health: Arc<dyn Supervised>) {
    if let Some(worker) = SupervisedWorker::current() {
        worker.megabytes_at_boot.get_or_init(memory::resident_megabytes);
        worker.health.get_or_init(|| health);
        worker.send(|| Report::Booted);
    }
}

/// After the last job has ended, so that the supervisor's counters have them all.
pub(crate) fn report_stop() {
    let Some(worker) = SupervisedWorker::current() else { return };
    if worker.metrics_address.get().is_some() {
        worker.send_metrics();
    }
    worker.send(|| Report::Stopped);
}
