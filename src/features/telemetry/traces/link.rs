//! The links that make a span for each push and each attempt.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Link as SpanLink, Span as _, SpanContext, SpanKind, Status};

use crate::core::job::{Edits, Field, Job};
use crate::core::middleware::{Ending, Exception, Link, PushResult};
use crate::core::runtime::clock;
use crate::features::encryption;
use crate::features::telemetry::traces::{Span, Traces, context, shortened};

/// When the trace began. Jobs pass it on, so that a job that enqueues itself cannot make an endless trace.
const TRACE_BEGAN: &str = "oxide_trace_began_at";
/// How many jobs lie between the trace's start and this one. A fast chain fills a trace long before it is old.
const TRACE_HOPS: &str = "oxide_trace_hops";
const MOST_HOPS: f64 = 100.0;
/// In the ambient context: the trace that [`TRACE_BEGAN`] and [`TRACE_HOPS`] speak of.
const BEGAN_TRACE_ID: &str = "oxide_trace_id";
/// Marks a batch's callback. The whole batch lies between it and the span that made it, so it only links to that.
const CALLBACK: &str = "oxide_callback";
const LONGEST_TRACE_IN_WINDOWS: f64 = 10.0;
const LONGEST_NAME: usize = 256;
const LONGEST_MESSAGE: usize = 1024;
/// An encrypted message that is cut cannot be opened, so its plain text was cut to fit in this.
const LONGEST_CIPHERTEXT: usize = 8192;
const LONGEST_BACKTRACE: usize = 8192;
const LONGEST_BAGGAGE: usize = 8192;

#[derive(Clone, Copy)]
struct TraceAge {
    began: f64,
    hops: f64,
}

/// `<queue> publish`
pub struct Producer(pub(crate) Arc<Traces>);

impl Link<PushResult> for Producer {
    type State = Option<Span>;

    fn before(&self, job: &Job, edits: &mut Edits) -> Option<Span> {
        // The context of the first push stays, so that every attempt leads back to it.
        if job.is_pushed_again() {
            return None;
        }
        let name = format!("{} publish", shortened(&job.queue, LONGEST_NAME));
        let attributes = attributes(job, &job.class, "publish", "send");
        let span = self.0.start(name, SpanKind::Producer, attributes, context::extract(&job.ambient), None);
        if !job.fields.has("traceparent") {
            let own = span.span_context();
            let same_trace = job.ambient.text(BEGAN_TRACE_ID).is_some_and(|id| id == own.trace_id().to_string());
            let age = job.ambient.number(TRACE_BEGAN).zip(job.ambient.number(TRACE_HOPS)).filter(|_| same_trace);
            let age = age.map(|(began, hops)| TraceAge { began, hops });
            edits.set.extend(carrier(own, job.ambient.text("baggage"), age).filter(|(key, _)| !job.fields.has(key)));
        }
        Some(span)
    }

    fn after(&self, span: Option<Span>, push: &PushResult) {
        let Some(mut span) = span else { return };
        match push {
            PushResult::Failed(exception) => record(&mut span, exception),
            PushResult::Cancelled => span.set_attribute(KeyValue::new("messaging.sidekiq.cancelled", true)),
            PushResult::Rerouted(queue) => {
                span.set_attribute(KeyValue::new("messaging.sidekiq.rerouted_to", shortened(queue, LONGEST_NAME)))
            }
            PushResult::Accepted => {}
        }
        span.end();
    }
}

/// `<class> process`
pub struct Consumer {
    pub(crate) traces: Arc<Traces>,
    /// In seconds.
    pub(crate) parent_window: f64,
}

pub struct JobSpan {
    pub(crate) span: Span,
    trace_age: TraceAge,
    baggage: Option<String>,
}

impl JobSpan {
    /// The context for whatever the job does inside its span.
    pub(crate) fn ambient(&self) -> Vec<(&'static str, Field<'static>)> {
        let own = self.span.span_context();
        let trace_id = (BEGAN_TRACE_ID, Field::Text(own.trace_id().to_string().into()));
        carrier(own, self.baggage.as_deref(), Some(self.trace_age)).chain([trace_id]).collect()
    }
}

impl Link<Ending> for Consumer {
    type State = JobSpan;

    fn before(&self, job: &Job, _: &mut Edits) -> JobSpan {
        let (now, producer) = (clock::now(), context::extract(&job.fields));
        let (created, began) = (job.fields.time("created_at"), job.fields.time(TRACE_BEGAN));
        let hops = job.fields.number(TRACE_HOPS).unwrap_or(0.0);
        let joins = producer.is_some()
            && !job.fields.has(CALLBACK)
            && hops < MOST_HOPS
            && created.is_some_and(|created| now - created < self.parent_window)
            && began.is_none_or(|began| now - began <= self.parent_window * LONGEST_TRACE_IN_WINDOWS);
        let (parent, link) = if joins { (producer, None) } else { (None, producer.map(SpanLink::with_context)) };

        let class = job.fields.text("wrapped").or(job.fields.text("class")).unwrap_or(&job.class);
        let mut attributes = attributes(job, class, "process", "process");
        let attempt = job.fields.number("retry_count").map_or(1, |retries| (retries as i64).saturating_add(2));
        attributes.push(KeyValue::new("messaging.sidekiq.attempt", attempt));
        attributes.extend(job.latency().map(|seconds| KeyValue::new("messaging.sidekiq.time_in_queue", seconds)));
        let name = format!("{} process", shortened(class, LONGEST_NAME));
        JobSpan {
            span: self.traces.start(name, SpanKind::Consumer, attributes, parent, link),
            trace_age: TraceAge {
                began: began.or(created).filter(|_| joins).unwrap_or(now),
                hops: if joins { hops + 1.0 } else { 1.0 },
            },
            baggage: job.fields.text("baggage").map(Into::into),
        }
    }

    fn after(&self, mut open: JobSpan, ending: &Ending) {
        if let Some(exception) = &ending.exception {
            record(&mut open.span, exception);
        }
        open.span.end();
    }
}

fn attributes(job: &Job, class: &str, operation: &'static str, operation_type: &'static str) -> Vec<KeyValue> {
    let mut attributes = Vec::with_capacity(8);
    attributes.extend([
        KeyValue::new("messaging.system", "sidekiq"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.operation.type", operation_type),
        KeyValue::new("messaging.destination.name", shortened(&job.queue, LONGEST_NAME)),
        KeyValue::new("messaging.sidekiq.job_class", shortened(class, LONGEST_NAME)),
    ]);
    attributes
        .extend(job.fields.text("jid").map(|jid| KeyValue::new("messaging.message.id", shortened(jid, LONGEST_NAME))));
    attributes
}

fn carrier(
    span: &SpanContext,
    baggage: Option<&str>,
    trace_age: Option<TraceAge>,
) -> impl Iterator<Item = (&'static str, Field<'static>)> + use<> {
    let baggage = baggage.filter(|baggage| baggage.len() <= LONGEST_BAGGAGE).unwrap_or_default().to_owned();
    let texts = [
        ("traceparent", context::traceparent(span)),
        ("tracestate", span.trace_state().header()),
        ("baggage", baggage),
    ];
    let texts =
        texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key, Field::Text(text.into())));
    let age = trace_age.into_iter().flat_map(|age| [(TRACE_BEGAN, age.began), (TRACE_HOPS, age.hops)]);
    texts.chain(age.map(|(key, number)| (key, Field::Number(number))))
}

fn record(span: &mut Span, exception: &Exception) {
    let longest = if exception.message.starts_with(encryption::PREFIX) { LONGEST_CIPHERTEXT } else { LONGEST_MESSAGE };
    let (class, message) = (shortened(&exception.class, LONGEST_NAME), shortened(&exception.message, longest));
    span.set_attribute(KeyValue::new("error.type", class.clone()));
    span.set_status(Status::error(message.clone()));
    let details = vec![
        KeyValue::new("exception.type", class),
        KeyValue::new("exception.message", message),
        KeyValue::new("exception.stacktrace", shortened(&exception.backtrace, LONGEST_BACKTRACE)),
    ];
    span.add_event("exception", details);
}
