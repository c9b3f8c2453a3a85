//! Posts exports to the collector, as OTLP over HTTP.

use std::io::Write;
use std::time::{Duration, Instant};

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use ureq::http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};

use super::variables::Variables;
use super::{options, proxy, tls};
use crate::core::error::Result;

const USER_AGENT: &str = concat!("sidekiq-oxide/", env!("CARGO_PKG_VERSION"));
const LONGEST_RESPONSE: u64 = 1 << 20;
const LONGEST_MESSAGE: usize = 512;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The collector took the request, but not everything in it, or has a warning. It must not be sent again.
pub(crate) struct PartialSuccess {
    pub rejected: usize,
    pub message: String,
}

/// How an export ended. The error is its cause, in words.
pub(crate) type ExportResult = Result<Option<PartialSuccess>, String>;

pub(crate) struct Collector {
    agent: ureq::Agent,
    /// Each export's request, but for its body.
    request: Request<()>,
    gzip: bool,
    timeout: Duration,
    /// Where requests go, for messages: hosts and ports, without what may be secret in a URL.
    route: String,
}

impl Collector {
    pub fn from_variables(variables: &Variables) -> Result<Self> {
        options::check_protocol(variables)?;
        let (endpoint, timeout) = (&options::endpoint(variables)?, options::timeout(variables));
        let proxy = proxy::from_variables(variables, endpoint);
        let hops = [Some(endpoint), proxy.as_ref().map(ureq::Proxy::uri)];
        let uses_tls = hops.iter().flatten().any(|uri| uri.scheme_str() == Some("https"));
        let route = match &proxy {
            Some(proxy) => format!("{} through the proxy {}", origin(endpoint), origin(proxy.uri())),
            None => origin(endpoint),
        };
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            // A redirect turns the POST into a GET, whose success would hide that nothing arrived.
            .max_redirects(0)
            .proxy(proxy)
            .tls_config(tls::from_variables(variables, uses_tls)?);
        let (gzip, mut request) = (options::wants_gzip(variables), Request::new(()));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, endpoint.clone());
        *request.headers_mut() = headers(variables, gzip);
        Ok(Self { agent: config.build().into(), request, gzip, timeout, route })
    }

    /// A failure that may pass gets up to `retries` more tries, as long as they begin within the timeout.
    pub fn send(&self, export: &impl Message, mut retries: u32) -> ExportResult {
        let body = export.encode_to_vec();
        let body = if self.gzip { compressed(&body).map_err(|error| error.to_string())? } else { body };
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let (cause, least_pause) = match self.post(&body) {
                Ok(response) if response.status().is_success() => return Ok(partial_success(response.body())),
                // The body is left out: a collector may echo the API key that it refuses.
                Ok(response) => (format!("it answered {}", response.status()), pause_for(&response)),
                Err(ureq::Error::Timeout(_)) => (format!("timed out after {:?}", self.timeout), None),
                Err(ureq::Error::Io(error)) => (error.to_string(), Some(Duration::ZERO)),
                Err(error) => (error.to_string(), Some(Duration::ZERO)),
            };
            pause = pause.max(least_pause.unwrap_or(self.timeout)).min(self.timeout);
            if retries == 0 || began.elapsed() + pause >= self.timeout {
                return Err(format!("{}: {cause}", self.route));
            }
            std::thread::sleep(pause + FIRST_PAUSE.mul_f64(rand::random()));
            (retries, pause) = (retries - 1, pause * 2);
        }
    }

    fn post(&self, body: &[u8]) -> Result<Response<Vec<u8>>, ureq::Error> {
        let (head, mut body) = self.agent.run(self.request.clone().map(|()| body))?.into_parts();
        Ok(Response::from_parts(head, body.with_config().limit(LONGEST_RESPONSE).read_to_vec()?))
    }
}

fn headers(variables: &Variables, gzip: bool) -> HeaderMap {
    let mut headers = options::headers(variables);
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    if gzip {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    headers
}

fn compressed(body: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body)?;
    encoder.finish()
}

/// How long the collector wants to be left alone. `None` for an answer after which OTLP allows no retry.
fn pause_for(response: &Response<Vec<u8>>) -> Option<Duration> {
    let asked = || {
        let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        let date =
            || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(Timestamp::now()).try_into().ok();
        text.parse().ok().map(Duration::from_secs).or_else(date)
    };
    matches!(response.status().as_u16(), 429 | 502..=504).then(|| asked().unwrap_or_default())
}

/// The answers to spans and to metrics have the same fields, under other names. Some collectors answer with a body
/// that is not protobuf, which is a plain success.
fn partial_success(body: &[u8]) -> Option<PartialSuccess> {
    let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
    let (rejected, mut message) = (usize::try_from(partial.rejected_spans).unwrap_or(0), partial.error_message);
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    (rejected > 0 || !message.is_empty()).then_some(PartialSuccess { rejected, message })
}

fn origin(uri: &Uri) -> String {
    let port = uri.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_some_answers_allow_a_retry_and_may_say_when() {
        let in_an_hour = Timestamp::now() + Duration::from_secs(3600);
        let in_an_hour = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&in_an_hour).unwrap();
        for (status, retry_after, hours) in
            [(429, "7200", Some(2)), (503, &in_an_hour, Some(1)), (502, "soon", Some(0)), (500, "1", None)]
        {
            let response = Response::builder().status(status).header("Retry-After", retry_after).body(Vec::new());
            assert_eq!(pause_for(&response.unwrap()).map(|pause| (pause.as_secs() + 1800) / 3600), hours, "{status}");
        }
    }
}
