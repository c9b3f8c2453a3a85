//! Spans as OTLP over HTTP. The `opentelemetry-otlp` crate encodes, compresses and retries; our client sends.

use std::sync::Arc;

use opentelemetry_otlp::{Compression, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prost::Message;

use crate::core::error::{Error, Result};
use crate::features::telemetry::otel::client::{Client, Exchange};
use crate::features::telemetry::otel::variables::Variables;
use crate::features::telemetry::otel::{PartialSuccess, options};

pub(super) struct OtlpExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    client: Arc<Client>,
}

impl OtlpExporter {
    pub fn from_variables(variables: &Variables) -> Result<Self> {
        options::check_protocol(variables)?;
        let endpoint = options::endpoint(variables)?;
        let timeout = options::timeout(variables);
        let client = Arc::new(Client::new(variables, &endpoint, timeout)?);
        let mut builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(endpoint.to_string())
            .with_timeout(timeout)
            .with_headers(options::headers(variables))
            .with_shared_http_client(Arc::clone(&client) as _);
        if options::wants_gzip(variables) {
            builder = builder.with_compression(Compression::Gzip);
        }
        let exporter = builder.build().map_err(|error| Error::Setting(error.to_string()))?;
        Ok(Self { exporter, client })
    }

    pub fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }

    pub fn export(&self, batch: Vec<SpanData>) -> Result<Option<PartialSuccess>, String> {
        let result = futures_executor::block_on(self.exporter.export(batch));
        match (self.client.take_last_exchange(), result) {
            (Some(Exchange::Accepted(body)), Ok(())) => Ok(partial_success(&body)),
            (Some(Exchange::Failed(cause)), Err(_)) => Err(cause),
            (_, result) => result.map(|()| None).map_err(|error| error.to_string()),
        }
    }
}

/// Some collectors answer with a body that is not protobuf, which is a plain success.
fn partial_success(body: &[u8]) -> Option<PartialSuccess> {
    let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
    PartialSuccess::new(partial.rejected_spans, &partial.error_message)
}
