//! W3C trace context, in a job hash.

use opentelemetry::Context;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::core::job::Fields;

impl Extractor for Fields<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.text(key)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.iter().filter_map(|(key, _)| str::from_utf8(key).ok()).collect()
    }
}

/// `None` when the context is missing or invalid.
pub(crate) fn extract(fields: &Fields) -> Option<SpanContext> {
    fields.text("traceparent")?;
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), fields);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

pub(crate) fn traceparent(span: &SpanContext) -> String {
    format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), u8::from(span.is_sampled()))
}
