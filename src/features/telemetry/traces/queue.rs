//! Ended spans that wait for export, bounded in number and in bytes. Unlike the SDK's queue, it counts what it drops.

use std::collections::VecDeque;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use opentelemetry::{Array, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use parking_lot::Mutex;

use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::telemetry::otel::variables::Variables;

/// Eight times the standard default, which a flood of short jobs fills in a few milliseconds.
const DEFAULT_QUEUE_SIZE: u32 = 16_384;
const DEFAULT_BATCH_SIZE: u32 = 512;
/// A plain span takes about half of this, and one with a backtrace five times as much.
const QUEUE_BYTES_PER_SPAN: usize = 2048;
/// Bounds what a request keeps in memory beside the queue, and keeps it under the size limits of collectors.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
struct Size {
    spans: usize,
    bytes: usize,
}

struct QueuedSpan {
    span: SpanData,
    bytes: usize,
    queued_at: Instant,
}

#[derive(Default)]
struct QueueContents {
    entries: VecDeque<QueuedSpan>,
    bytes: usize,
}

pub(super) struct Queue {
    contents: Mutex<QueueContents>,
    capacity: Size,
    batch: Size,
    first_overflow: Once,
    /// Woken by a first span, and by a whole batch.
    pub waker: Waker,
    diagnostics: Arc<Diagnostics>,
}

impl Queue {
    pub fn new(variables: &Variables, diagnostics: &Arc<Diagnostics>) -> Self {
        let spans = variables.number("OTEL_BSP_MAX_QUEUE_SIZE", 1).unwrap_or(DEFAULT_QUEUE_SIZE);
        let batch = variables.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1).unwrap_or(DEFAULT_BATCH_SIZE);
        // Only a longer queue changes the bytes: a short one must still have room for large spans.
        let bytes = QUEUE_BYTES_PER_SPAN.saturating_mul(spans.max(DEFAULT_QUEUE_SIZE) as usize);
        diagnostics.dropped.add("span", 0);
        Self {
            contents: Mutex::default(),
            capacity: Size { spans: spans as usize, bytes },
            batch: Size { spans: batch.min(spans) as usize, bytes: BATCH_BYTES },
            first_overflow: Once::new(),
            waker: Waker::default(),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    pub fn push(&self, span: SpanData) {
        let bytes = footprint(&span);
        let mut contents = self.contents.lock();
        if contents.entries.len() >= self.capacity.spans || contents.bytes + bytes > self.capacity.bytes {
            return self.count_overflow();
        }
        let had_batch = self.holds_batch(&contents);
        contents.entries.push_back(QueuedSpan { span, bytes, queued_at: Instant::now() });
        contents.bytes += bytes;
        if contents.entries.len() == 1 || (!had_batch && self.holds_batch(&contents)) {
            self.waker.wake();
        }
    }

    pub fn len(&self) -> usize {
        self.contents.lock().entries.len()
    }

    /// The time until the oldest span has waited `delay`: zero if a whole batch waits, and `None` if nothing does.
    pub fn due_in(&self, delay: Duration) -> Option<Duration> {
        let contents = self.contents.lock();
        let waited = contents.entries.front()?.queued_at.elapsed();
        Some(if self.holds_batch(&contents) { Duration::ZERO } else { delay.saturating_sub(waited) })
    }

    /// The oldest spans. One that is larger than a batch goes alone.
    pub fn take_batch(&self) -> Vec<SpanData> {
        let mut contents = self.contents.lock();
        let (mut count, mut bytes) = (0, 0);
        for entry in contents.entries.iter().take(self.batch.spans) {
            if count > 0 && bytes + entry.bytes > self.batch.bytes {
                break;
            }
            count += 1;
            bytes += entry.bytes;
        }
        contents.bytes -= bytes;
        contents.entries.drain(..count).map(|entry| entry.span).collect()
    }

    fn holds_batch(&self, contents: &QueueContents) -> bool {
        contents.entries.len() >= self.batch.spans || contents.bytes >= self.batch.bytes
    }

    fn count_overflow(&self) {
        self.diagnostics.dropped.add("span", 1);
        self.first_overflow.call_once(|| {
            let (spans, megabytes) = (self.capacity.spans, self.capacity.bytes >> 20);
            let message = format!("Spans are dropped whenever their queue is full, at {spans} spans or {megabytes} MB");
            self.diagnostics.report(Event::Warn(message));
        });
    }
}

/// The bytes that a span takes, leaving out what the allocator adds.
fn footprint(span: &SpanData) -> usize {
    let status = match &span.status {
        opentelemetry::trace::Status::Error { description } => description.len(),
        _ => 0,
    };
    let events = span.events.iter().map(|event| size_of_val(event) + event.name.len() + held_by(&event.attributes));
    let links = span.links.iter().map(|link| size_of_val(link) + held_by(&link.attributes));
    let contexts = span.links.iter().map(|link| &link.span_context).chain([&span.span_context]);
    let trace_states = contexts.map(|context| context.trace_state().header().len());
    let parts: usize = events.chain(links).chain(trace_states).sum();
    size_of::<QueuedSpan>() + span.name.len() + status + held_by(&span.attributes) + parts
}

fn held_by(attributes: &[KeyValue]) -> usize {
    let value_bytes = |value: &Value| match value {
        Value::String(text) => text.as_str().len(),
        Value::Array(Array::String(texts)) => texts.iter().map(|text| size_of_val(text) + text.as_str().len()).sum(),
        Value::Array(Array::I64(integers)) => size_of_val(integers.as_slice()),
        Value::Array(Array::F64(floats)) => size_of_val(floats.as_slice()),
        Value::Array(Array::Bool(flags)) => flags.len(),
        _ => 0,
    };
    attributes.iter().map(|pair| size_of_val(pair) + pair.key.as_str().len() + value_bytes(&pair.value)).sum()
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status};

    use super::*;

    fn span(text_bytes: usize) -> SpanData {
        SpanData {
            span_context: SpanContext::NONE,
            parent_span_id: SpanId::INVALID,
            parent_span_is_remote: false,
            span_kind: SpanKind::Consumer,
            name: "Job process".into(),
            start_time: std::time::UNIX_EPOCH,
            end_time: std::time::UNIX_EPOCH,
            attributes: vec![KeyValue::new("text", "x".repeat(text_bytes))],
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: Default::default(),
        }
    }

    fn queue() -> Queue {
        Queue::new(&Variables::of(&[]), &Arc::default())
    }

    #[test]
    fn large_spans_fill_the_queue_by_their_bytes_and_the_rest_are_counted() {
        let queue = queue();
        (0..40).for_each(|_| queue.push(span(1_000_000)));
        assert_eq!((queue.len(), queue.diagnostics.dropped.get()["span"]), (33, 7));

        assert_eq!(queue.take_batch().len(), 2);
        (0..3).for_each(|_| queue.push(span(1_000_000)));
        assert_eq!((queue.len(), queue.diagnostics.dropped.get()["span"]), (33, 8));
    }

    #[test]
    fn plain_spans_fill_it_by_their_number() {
        let queue = queue();
        (0..17_000).for_each(|_| queue.push(span(800)));
        assert_eq!((queue.len(), queue.take_batch().len()), (16_384, 512));
    }

    #[test]
    fn a_span_that_is_larger_than_a_batch_is_due_at_once_and_goes_alone() {
        let (queue, hour) = (queue(), Duration::from_secs(3600));
        assert_eq!(queue.due_in(hour), None);
        queue.push(span(1));
        assert!(queue.due_in(hour).unwrap() > Duration::ZERO);

        queue.push(span(BATCH_BYTES));
        queue.push(span(1));
        assert_eq!(queue.due_in(hour), Some(Duration::ZERO));
        assert_eq!([(); 4].map(|()| queue.take_batch().len()), [1, 1, 1, 0]);
    }
}
