//! A bounded queue of ended spans, and the thread that exports it. Unlike the SDK's, it counts what it drops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use opentelemetry::Context;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use parking_lot::Mutex;

use super::env_number;
use super::exporter::Exporter;
use crate::runtime::diagnostics::{Diagnostics, Event};
use crate::runtime::service::{Service, Task};
use crate::{Result, Waker};

/// Eight times the standard default, which a flood of short jobs fills in a few milliseconds.
const QUEUE_SIZE: u64 = 16_384;

struct Queue {
    spans: Mutex<std::collections::VecDeque<SpanData>>,
    capacity: usize,
    batch: usize,
    waker: Waker,
    diagnostics: Arc<Diagnostics>,
}

pub(super) struct Batcher {
    queue: Arc<Queue>,
    /// A flush request is answered by dropping it.
    flushes: Sender<Sender<()>>,
    _thread: Service,
}

impl Batcher {
    pub fn start(exporter: Exporter, diagnostics: &Arc<Diagnostics>) -> Result<Self> {
        let capacity = env_number("OTEL_BSP_MAX_QUEUE_SIZE", QUEUE_SIZE)? as usize;
        let batch = capacity.min(env_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)? as usize);
        let delay = Duration::from_millis(env_number("OTEL_BSP_SCHEDULE_DELAY", 5000)?);
        let queue = Arc::new(Queue {
            spans: Mutex::default(),
            capacity,
            batch,
            waker: Waker::default(),
            diagnostics: Arc::clone(diagnostics),
        });
        let (flushes, requests) = bounded(4);
        let task =
            Export { queue: Arc::clone(&queue), requests, exporter, delay, exported: Instant::now(), failing: false };
        diagnostics.dropped.add("span", 0);
        Ok(Self { _thread: Service::start("traces", diagnostics, queue.waker.clone(), task)?, queue, flushes })
    }

    pub fn processor(&self) -> Processor {
        Processor(Arc::clone(&self.queue))
    }

    pub fn flush(&self, timeout: Duration) {
        let (request, answered) = bounded::<()>(0);
        if self.flushes.try_send(request).is_ok() {
            self.queue.waker.wake();
            let _ = answered.recv_timeout(timeout);
        }
    }
}

pub(super) struct Processor(Arc<Queue>);

impl std::fmt::Debug for Processor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Processor")
    }
}

impl SpanProcessor for Processor {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let mut spans = self.0.spans.lock();
        if spans.len() >= self.0.capacity {
            return self.0.diagnostics.dropped.add("span", 1);
        }
        spans.push_back(span);
        if spans.len() == self.0.batch {
            self.0.waker.wake();
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

struct Export {
    queue: Arc<Queue>,
    requests: Receiver<Sender<()>>,
    exporter: Exporter,
    delay: Duration,
    exported: Instant,
    failing: bool,
}

impl Export {
    fn export_queued(&mut self) {
        let batches = self.queue.spans.lock().len().div_ceil(self.queue.batch);
        (0..batches).for_each(|_| self.export_batch());
    }

    fn export_batch(&mut self) {
        let batch: Vec<_> = {
            let mut spans = self.queue.spans.lock();
            let count = spans.len().min(self.queue.batch);
            spans.drain(..count).collect()
        };
        let (count, diagnostics) = (batch.len() as u64, &self.queue.diagnostics);
        let result = self.exporter.export(batch);
        match (&result, self.failing) {
            (Err(cause), false) => {
                diagnostics.report(Event::Warn(format!("Spans are dropped until their export works again: {cause}")))
            }
            (Ok(()), true) => diagnostics.report(Event::Info("Spans are exported again".to_owned())),
            _ => {}
        }
        self.failing = result.is_err();
        if self.failing {
            diagnostics.dropped.add("span", count);
        }
    }
}

impl Task for Export {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let flush = self.requests.try_recv();
        if flush.is_ok() || self.exported.elapsed() >= self.delay {
            self.export_queued();
            self.exported = Instant::now();
        } else if self.queue.spans.lock().len() >= self.queue.batch {
            self.export_batch();
        } else {
            return self.delay.saturating_sub(self.exported.elapsed());
        }
        Duration::ZERO
    }

    fn finish(&mut self) {
        self.export_queued();
    }
}
