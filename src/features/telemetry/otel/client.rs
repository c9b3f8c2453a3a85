//! The blocking HTTP client under the exporters.

use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use ureq::http::Uri;

use super::variables::Variables;
use super::{proxy, tls};
use crate::core::error::Result;

const LONGEST_RESPONSE: u64 = 1 << 20;

/// How a request ended. The exporter's crate passes on neither the collector's answer nor a network error's cause.
#[derive(Debug)]
pub(crate) enum Exchange {
    Accepted(Bytes),
    Failed(String),
}

#[derive(Debug)]
pub(crate) struct Client {
    agent: ureq::Agent,
    /// Where requests go, for messages: hosts and ports, without what may be secret in a URL.
    route: String,
    last_exchange: Mutex<Option<Exchange>>,
}

impl Client {
    pub fn new(variables: &Variables, endpoint: &Uri, timeout: Duration) -> Result<Self> {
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
        Ok(Self { agent: config.build().into(), route, last_exchange: Mutex::default() })
    }

    pub fn take_last_exchange(&self) -> Option<Exchange> {
        self.last_exchange.lock().take()
    }

    pub fn exchange(&self, request: Request<Bytes>) -> Exchange {
        self.describe(&self.send(request))
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (head, body) = request.into_parts();
        let (head, mut body) = self.agent.run(Request::from_parts(head, &body[..]))?.into_parts();
        Ok(Response::from_parts(head, body.with_config().limit(LONGEST_RESPONSE).read_to_vec()?.into()))
    }

    fn describe(&self, result: &Result<Response<Bytes>, ureq::Error>) -> Exchange {
        let cause = match result {
            Ok(response) if response.status().is_success() => return Exchange::Accepted(response.body().clone()),
            // The body is left out: a collector may echo the API key that it refuses.
            Ok(response) => format!("it answered {}", response.status()),
            Err(ureq::Error::Timeout(_)) => {
                let timeout = self.agent.config().timeouts().global.unwrap_or_default();
                format!("timed out after {timeout:?}")
            }
            Err(ureq::Error::Io(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        Exchange::Failed(format!("{}: {cause}", self.route))
    }
}

/// Blocks inside `async`, which is sound here: the only executor is `block_on` in the export thread.
#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let result = self.send(request);
        *self.last_exchange.lock() = Some(self.describe(&result));
        Ok(result?)
    }
}

fn origin(uri: &Uri) -> String {
    let port = uri.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default())
}
