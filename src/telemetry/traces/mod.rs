//! OpenTelemetry traces. Everything is set by the standard `OTEL_*` variables.

mod annotation;
mod batcher;
pub(crate) mod context;
mod exporter;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, TraceContextExt, TraceId, Tracer, TracerProvider};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{IdGenerator, SdkTracer, SdkTracerProvider, Span};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::SmallRng};

pub use annotation::Annotation;
use batcher::Batcher;
use exporter::Exporter;

use crate::Result;
use crate::runtime::diagnostics::Diagnostics;

/// What Ruby knows of tracing, beside the environment.
#[derive(serde::Deserialize)]
pub(crate) struct Settings {}

pub(crate) struct Traces {
    tracer: SdkTracer,
    batcher: Batcher,
}

impl Traces {
    /// `None` if the environment turns tracing off.
    pub fn from_env(_: &Settings, diagnostics: &Arc<Diagnostics>) -> Result<Option<Self>> {
        let resource = Resource::builder().build();
        let Some(exporter) = Exporter::from_env(&resource)? else { return Ok(None) };
        let batcher = Batcher::start(exporter, diagnostics)?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_id_generator(Ids(Mutex::new(SmallRng::from_os_rng())))
            .with_span_processor(batcher.processor())
            .build();
        let scope = InstrumentationScope::builder("sidekiq-oxide").with_version(env!("CARGO_PKG_VERSION")).build();
        Ok(Some(Self { tracer: provider.tracer_with_scope(scope), batcher }))
    }

    pub fn start(
        &self,
        name: String,
        kind: SpanKind,
        attributes: Vec<KeyValue>,
        parent: Option<SpanContext>,
        link: Option<Link>,
    ) -> Span {
        let mut span = self.tracer.span_builder(name).with_kind(kind);
        (span.attributes, span.links) = (Some(attributes), link.map(|link| vec![link]));
        let context = parent.map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent));
        self.tracer.build_with_context(span, &context)
    }

    /// Exports what is queued, giving up after `timeout`.
    pub fn flush(&self, timeout: Duration) {
        self.batcher.flush(timeout);
    }
}

/// The SDK's generator is seeded for each thread, so every child of a fork would repeat the same ids.
#[derive(Debug)]
struct Ids(Mutex<SmallRng>);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        self.0.lock().random::<u128>().max(1).into()
    }

    fn new_span_id(&self) -> SpanId {
        self.0.lock().random::<u64>().max(1).into()
    }
}

/// Cuts users' text to at most `bytes`.
pub(crate) fn shortened(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}

/// An empty variable counts as unset.
fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn env_number(name: &str, default: u64) -> Result<u64> {
    env(name).map_or(Ok(default), |value| {
        let number = value.parse().ok().filter(|number| *number > 0);
        number.ok_or_else(|| crate::Error::Setting(format!("{name} is {value:?}; it must be a whole number above 0")))
    })
}
