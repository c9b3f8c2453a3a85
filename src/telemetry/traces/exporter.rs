//! Where spans go: OTLP over blocking HTTP, or standard output.

use std::io::Write;
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::{Map, json};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::{env, env_number};
use crate::{Error, Result};

const LONGEST_RESPONSE: u64 = 1 << 20;

pub(super) enum Exporter {
    Otlp(Box<opentelemetry_otlp::SpanExporter>),
    Console,
}

impl Exporter {
    pub fn from_env(resource: &Resource) -> Result<Option<Self>> {
        if env("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        match env("OTEL_TRACES_EXPORTER").map(|name| name.to_lowercase()).as_deref() {
            None | Some("otlp") => Ok(Some(Self::Otlp(Box::new(otlp(resource)?)))),
            Some("console") => Ok(Some(Self::Console)),
            Some("none") => Ok(None),
            Some(other) => {
                Err(Error::Setting(format!("OTEL_TRACES_EXPORTER is {other:?}; otlp, console and none are supported")))
            }
        }
    }

    pub fn export(&self, batch: Vec<SpanData>) -> Result<(), String> {
        match self {
            Self::Otlp(exporter) => {
                futures_executor::block_on(exporter.export(batch)).map_err(|error| error.to_string())
            }
            Self::Console => batch.iter().try_for_each(print).map_err(|error| error.to_string()),
        }
    }
}

/// The name of the traces variable if it is set, else of the generic one.
fn otlp_variable(suffix: &str) -> String {
    let for_traces = format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}");
    if env(&for_traces).is_some() { for_traces } else { format!("OTEL_EXPORTER_OTLP_{suffix}") }
}

fn otlp(resource: &Resource) -> Result<opentelemetry_otlp::SpanExporter> {
    let protocol = otlp_variable("PROTOCOL");
    if let Some(other) = env(&protocol).filter(|value| value != "http/protobuf") {
        return Err(Error::Setting(format!("{protocol} is {other:?}; only http/protobuf is supported")));
    }
    let timeout = env_number(&otlp_variable("TIMEOUT"), 10_000)?.min(env_number("OTEL_BSP_EXPORT_TIMEOUT", 30_000)?);
    let timeout = Duration::from_millis(timeout);
    let agent =
        ureq::Agent::config_builder().timeout_global(Some(timeout)).http_status_as_error(false).tls_config(tls()?);
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_timeout(timeout);
    let exporter = builder.with_http_client(Blocking(agent.build().into())).build();
    let mut exporter = exporter.map_err(|error| Error::Setting(error.to_string()))?;
    exporter.set_resource(resource);
    Ok(exporter)
}

fn tls() -> Result<TlsConfig> {
    crate::install_tls_provider();
    let is_https = env(&otlp_variable("ENDPOINT")).is_some_and(|url| url.to_lowercase().starts_with("https"));
    let roots = match read_pem("CERTIFICATE", certificates)? {
        Some(roots) => roots,
        None if is_https => rustls_native_certs::load_native_certs()
            .certs
            .iter()
            .map(|der| Certificate::from_der(der).to_owned())
            .collect(),
        None => Vec::new(),
    };
    let identity =
        read_pem("CLIENT_CERTIFICATE", certificates)?.zip(read_pem("CLIENT_KEY", |pem| PrivateKey::from_pem(pem))?);
    let identity = identity.map(|(chain, key)| ClientCert::new_with_certs(&chain, key));
    Ok(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(identity).build())
}

fn read_pem<T>(suffix: &str, parse: impl Fn(&[u8]) -> Result<T, ureq::Error>) -> Result<Option<T>> {
    let variable = otlp_variable(suffix);
    let Some(path) = env(&variable) else { return Ok(None) };
    let parsed = std::fs::read(&path).map_err(ureq::Error::from).and_then(|pem| parse(&pem));
    parsed
        .map(Some)
        .map_err(|error| Error::Setting(format!("{variable} names {path:?}, which cannot be read: {error}")))
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate<'static>>, ureq::Error> {
    let items = parse_pem(pem).collect::<Result<Vec<_>, _>>()?;
    Ok(items
        .into_iter()
        .filter_map(|item| if let PemItem::Certificate(found) = item { Some(found) } else { None })
        .collect())
}

/// Blocks inside `async`, which is sound here: the only executor is `block_on` in the export thread.
#[derive(Debug)]
struct Blocking(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Blocking {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let (head, mut body) = self.0.run(Request::from_parts(head, &body[..]))?.into_parts();
        Ok(Response::from_parts(head, body.with_config().limit(LONGEST_RESPONSE).read_to_vec()?.into()))
    }
}

fn print(span: &SpanData) -> std::io::Result<()> {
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
