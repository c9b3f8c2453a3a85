//! OpenTelemetry traces, set by the standard `OTEL_*` variables. Ruby's SDK may overrule the resource and the sampler.

mod annotation;
mod attributes;
mod batcher;
mod console;
pub(crate) mod context;
mod exporter;
pub(crate) mod link;
mod queue;
mod sampling;
mod span;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{
    Link, Span as _, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SamplingDecision, ShouldSample, SpanData, SpanLimits};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Map, Value};

pub use annotation::Annotation;
use batcher::Batcher;
use exporter::Exporters;
pub use sampling::{SamplingParameters, SamplingResult};
pub use span::Span;

use super::otel::variables::Variables;
use super::otel::{Signal, resource};
use crate::core::error::Result;
use crate::core::runtime::diagnostics::Diagnostics;

/// The longest text that Ruby may put on a span, in bytes.
const LONGEST_TEXT: usize = 8192;

/// An open span, by the number that its middleware chain gave the call.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenSpan {
    /// A push's.
    Producer(usize),
    /// A job's.
    Consumer(usize),
}

pub(crate) struct Traces {
    sampler: Sampler,
    limits: SpanLimits,
    scope: InstrumentationScope,
    resource_from_variables: Resource,
    /// The SDK's generator is seeded for each thread, so every child of a fork would repeat the same ids.
    ids: Mutex<SmallRng>,
    batcher: Batcher,
}

impl Traces {
    /// `None` if the environment turns tracing off.
    pub fn from_env(diagnostics: &Arc<Diagnostics>) -> Result<Option<Self>> {
        let variables = Variables::from_env(Signal::Traces, diagnostics);
        if variables.is_true("OTEL_SDK_DISABLED") {
            return Ok(None);
        }
        let Some(mut exporters) = Exporters::from_variables(&variables)? else { return Ok(None) };
        let resource_from_variables = resource::from_variables(&variables);
        exporters.set_resource(&resource_from_variables);
        Ok(Some(Self {
            sampler: sampling::from_variables(&variables),
            limits: span::limits(&variables),
            scope: InstrumentationScope::builder("sidekiq-oxide").with_version(env!("CARGO_PKG_VERSION")).build(),
            resource_from_variables,
            ids: Mutex::new(SmallRng::from_os_rng()),
            batcher: Batcher::start(exporters, &variables, diagnostics)?,
        }))
    }

    pub fn start(
        &self,
        name: String,
        kind: SpanKind,
        mut attributes: Vec<KeyValue>,
        parent: Option<SpanContext>,
        link: Option<Link>,
    ) -> Span {
        let now = SystemTime::now();
        let dropped_attributes_count = span::cut_to(self.limits.max_attributes_per_span, &mut attributes);
        let data = SpanData {
            parent_span_id: parent.as_ref().map_or(SpanId::INVALID, SpanContext::span_id),
            parent_span_is_remote: parent.as_ref().is_some_and(SpanContext::is_remote),
            span_context: self.new_context(&name, &kind, parent),
            span_kind: kind,
            name: name.into(),
            start_time: now,
            end_time: now,
            attributes,
            dropped_attributes_count,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: self.scope.clone(),
        };
        let mut span = Span::new(data, self.limits, self.batcher.queue());
        if let Some(link) = link {
            span.add_link(link.span_context, link.attributes);
        }
        span
    }

    /// Takes the resource of Ruby's SDK, for the spans that are queued too.
    pub fn set_resource(&self, attributes: Map<String, Value>) {
        self.batcher.set_resource(resource::merged(&self.resource_from_variables, attributes::from_json(attributes)));
    }

    /// Exports what is queued, giving up after `timeout`.
    pub fn flush(&self, timeout: Duration) {
        self.batcher.flush(timeout);
    }

    /// Ends the exporter's thread. False if it was still busy at the deadline.
    pub fn stop(&self, deadline: std::time::Instant) -> bool {
        self.batcher.thread.join(deadline)
    }

    fn new_context(&self, name: &str, kind: &SpanKind, parent: Option<SpanContext>) -> SpanContext {
        // An id of zero is invalid.
        let new_trace_id = || TraceId::from(self.ids.lock().random::<u128>().max(1));
        let trace_id = parent.as_ref().map_or_else(new_trace_id, SpanContext::trace_id);
        let span_id = SpanId::from(self.ids.lock().random::<u64>().max(1));

        let parent = parent.map(|parent| Context::new().with_remote_span_context(parent));
        // The samplers that the variables can name look at neither attributes nor links.
        let result = self.sampler.should_sample(parent.as_ref(), trace_id, name, kind, &[], &[]);
        let flags = TraceFlags::default().with_sampled(result.decision == SamplingDecision::RecordAndSample);
        SpanContext::new(trace_id, span_id, flags, false, result.trace_state)
    }
}

/// Cuts users' text to at most `bytes`.
pub(crate) fn shortened(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
