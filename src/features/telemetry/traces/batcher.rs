//! The thread that exports the queue in batches, and the wait for it at exit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use opentelemetry_sdk::Resource;
use parking_lot::Mutex;

use super::exporter::Exporters;
use super::queue::Queue;
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::service::{Service, Task};
use crate::features::telemetry::otel::Signal;
use crate::features::telemetry::otel::export_log::ExportLog;
use crate::features::telemetry::otel::variables::Variables;

const DEFAULT_DELAY: Duration = Duration::from_secs(5);
/// The first span wakes the thread sooner.
const IDLE_SLEEP: Duration = Duration::from_secs(3600);
const BETWEEN_PARTIAL_SUCCESS_WARNINGS: Duration = Duration::from_secs(60);

struct Shared {
    queue: Arc<Queue>,
    /// The resource for the next batch and all after it.
    new_resource: Mutex<Option<Resource>>,
    /// How long flushes have waited since an ordinary export last emptied the queue.
    flush_wait: Mutex<Duration>,
    diagnostics: Arc<Diagnostics>,
}

pub(super) struct Batcher {
    shared: Arc<Shared>,
    /// A flush request is answered by dropping it.
    flushes: Sender<Sender<()>>,
    pub thread: Service,
}

impl Batcher {
    pub fn start(exporters: Exporters, variables: &Variables, diagnostics: &Arc<Diagnostics>) -> Result<Self> {
        let shared = Arc::new(Shared {
            queue: Arc::new(Queue::new(variables, diagnostics)),
            new_resource: Mutex::default(),
            flush_wait: Mutex::default(),
            diagnostics: Arc::clone(diagnostics),
        });
        let (flushes, flush_requests) = bounded(4);
        let task = Export {
            shared: Arc::clone(&shared),
            flush_requests,
            exporters,
            delay: variables.duration("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(DEFAULT_DELAY),
            log: ExportLog::new(Signal::Traces, BETWEEN_PARTIAL_SUCCESS_WARNINGS),
        };
        let thread = Service::start("traces", diagnostics, shared.queue.waker.clone(), task)?;
        Ok(Self { shared, flushes, thread })
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.shared.queue
    }

    pub fn set_resource(&self, resource: Resource) {
        *self.shared.new_resource.lock() = Some(resource);
    }

    /// A worker flushes when Sidekiq stops, and again after the app's exit hooks. Those share one `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let (request, answered) = bounded::<()>(0);
        if self.flushes.try_send(request).is_err() {
            return;
        }
        self.shared.queue.waker.wake();

        let remaining = timeout.saturating_sub(*self.shared.flush_wait.lock());
        if remaining.is_zero() {
            return;
        }
        let began = Instant::now();
        let answer = answered.recv_timeout(remaining);
        *self.shared.flush_wait.lock() += began.elapsed();
        if answer == Err(RecvTimeoutError::Timeout) {
            let message = format!("Stopped waiting for the last spans to be exported, after {timeout:?}");
            self.shared.diagnostics.report(Event::Warn(message));
        }
    }
}

struct Export {
    shared: Arc<Shared>,
    flush_requests: Receiver<Sender<()>>,
    exporters: Exporters,
    delay: Duration,
    log: ExportLog,
}

impl Export {
    /// Spans that end meanwhile cannot keep it going.
    fn export_queued(&mut self) {
        let mut left = self.shared.queue.len();
        while left > 0 {
            left = left.saturating_sub(self.export_batch());
        }
    }

    /// Returns how many spans left the queue.
    fn export_batch(&mut self) -> usize {
        let batch = self.shared.queue.take_batch();
        let count = batch.len();
        let new_resource = self.shared.new_resource.lock().take();
        if let Some(resource) = new_resource {
            self.exporters.set_resource(&resource);
        }
        let delivery = self.exporters.export(batch);
        if delivery.is_err() {
            self.shared.diagnostics.dropped.add("span", count as u64);
        }
        self.log.note(&delivery, count, &self.shared.diagnostics);
        count
    }
}

impl Task for Export {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if let Ok(request) = self.flush_requests.try_recv() {
            self.export_queued();
            drop(request);
            return Duration::ZERO;
        }
        let sleep = self.shared.queue.due_in(self.delay).unwrap_or(IDLE_SLEEP);
        if sleep.is_zero() {
            self.export_batch();
            if !self.log.is_failing && self.shared.queue.len() == 0 && self.flush_requests.is_empty() {
                *self.shared.flush_wait.lock() = Duration::ZERO;
            }
        }
        sleep
    }

    fn finish(&mut self) {
        self.export_queued();
    }
}
