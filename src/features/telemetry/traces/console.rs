//! The console exporter: one line of JSON for each span.

use std::io::Write;

use opentelemetry_sdk::trace::SpanData;
use serde_json::{Map, json};

pub(super) fn print(span: &SpanData) -> std::io::Result<()> {
    let attributes: Map<_, _> =
        span.attributes.iter().map(|pair| (pair.key.to_string(), pair.value.as_str().into())).collect();
    let links: Vec<_> = span.links.iter().map(|link| super::context::traceparent(&link.span_context)).collect();
    let line = json!({
        "name": span.name,
        "trace_id": span.span_context.trace_id().to_string(),
        "span_id": span.span_context.span_id().to_string(),
        "parent_span_id": span.parent_span_id.to_string(),
        "links": links,
        "start": span.start_time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        "seconds": span.end_time.duration_since(span.start_time).unwrap_or_default().as_secs_f64(),
        "error": if let opentelemetry::trace::Status::Error { description } = &span.status { Some(description) } else { None },
        "attributes": attributes,
    });
    std::io::stdout().write_all(format!("{line}\n").as_bytes())
}
