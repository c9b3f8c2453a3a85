//! What any thread of a worker may know of its supervisor, and tell it. None of this needs the GVL.

mod memory;
mod reporter;

use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reporter::Reporter;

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

static WORKER: OnceLock<SupervisedWorker> = OnceLock::new();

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
    siblings: Option<Siblings>,
    /// Keeps the messages of several threads apart.
    sending: Mutex<()>,
    reporter: OnceLock<Service>,
    health: OnceLock<Arc<dyn Supervised>>,
    metrics_address: OnceLock<String>,
    replacement_reason: OnceLock<String>,
}

impl SupervisedWorker {
    fn current() -> Option<&'static Self> {
        WORKER.get().filter(|worker| worker.pid == std::process::id())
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

/// Right after the fork. `max_memory` is in megabytes, and `exit_time` is how long a shutdown may take.
pub(super) fn start(
    socket: UnixStream,
    siblings: Option<Siblings>,
    max_memory: Option<u64>,
    exit_time: Duration,
) -> Result<()> {
    let worker = WORKER.get_or_init(|| SupervisedWorker {
        pid: std::process::id(),
        socket,
        siblings,
        sending: Mutex::default(),
        reporter: OnceLock::new(),
        health: OnceLock::new(),
        metrics_address: OnceLock::new(),
        replacement_reason: OnceLock::new(),
    });
    let reporter = Reporter::new(worker, max_memory, exit_time)?;
    let service = Service::start("reporter", &Arc::default(), Waker::default(), reporter)?;
    worker.reporter.get_or_init(|| service);
    Ok(())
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

/// The other workers of this one's supervisor.
pub(crate) fn siblings() -> Option<&'static dyn Neighbours> {
    Some(SupervisedWorker::current()?.siblings.as_ref()?)
}

/// Where the supervisor serves this worker's metrics, once it does.
pub(crate) fn metrics_address() -> Option<String> {
    SupervisedWorker::current()?.metrics_address.get().cloned()
}

/// Before the first job starts, so that a job which kills the worker is not taken for an app that cannot boot.
pub(crate) fn report_boot(health: Arc<dyn Supervised>) {
    if let Some(worker) = SupervisedWorker::current() {
        memory::note_boot();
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
