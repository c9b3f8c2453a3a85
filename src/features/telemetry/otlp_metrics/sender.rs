//! Posts one export to the collector. A failure is not retried, since the next export has everything that this one had.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use percent_encoding::percent_decode_str;
use prost::Message;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};

use crate::core::error::Result;
use crate::features::telemetry::otel::client::{Client, Exchange};
use crate::features::telemetry::otel::variables::Variables;
use crate::features::telemetry::otel::{PartialSuccess, options};

const USER_AGENT: &str = concat!("sidekiq-oxide/", env!("CARGO_PKG_VERSION"));

pub(super) struct Sender {
    client: Client,
    endpoint: Uri,
    headers: HeaderMap,
    gzip: bool,
}

impl Sender {
    pub fn from_variables(variables: &Variables) -> Result<Self> {
        options::check_protocol(variables)?;
        let (endpoint, gzip) = (options::endpoint(variables)?, options::wants_gzip(variables));
        let given = options::headers(variables).into_iter().filter_map(|(name, value)| {
            let value = Vec::from_iter(percent_decode_str(&value));
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        });
        let mut headers = HeaderMap::from_iter(given);
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        if gzip {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(Self { client: Client::new(variables, &endpoint, options::timeout(variables))?, endpoint, headers, gzip })
    }

    pub fn send(&self, export: &ExportMetricsServiceRequest) -> Result<Option<PartialSuccess>, String> {
        let body = export.encode_to_vec();
        let body = if self.gzip { compressed(&body).map_err(|error| error.to_string())? } else { body };
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.endpoint.clone();
        *request.headers_mut() = self.headers.clone();
        match self.client.exchange(request) {
            Exchange::Accepted(body) => Ok(partial_success(&body)),
            Exchange::Failed(cause) => Err(cause),
        }
    }
}

fn compressed(body: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body)?;
    encoder.finish()
}

/// Some collectors answer with a body that is not protobuf, which is a plain success.
fn partial_success(body: &[u8]) -> Option<PartialSuccess> {
    let partial = ExportMetricsServiceResponse::decode(body).ok()?.partial_success?;
    PartialSuccess::new(partial.rejected_data_points, &partial.error_message)
}
