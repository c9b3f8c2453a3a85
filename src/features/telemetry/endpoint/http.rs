//! Requests, responses and their limits, for a worker's port and a supervisor's alike.

use std::time::Duration;

pub(crate) const LONGEST_REQUEST: usize = 8192;
pub(crate) const REQUEST_DEADLINE: Duration = Duration::from_secs(1);
pub(crate) const RESPONSE_DEADLINE: Duration = Duration::from_secs(10);
/// Closing with input unread would reset the connection, and the client could lose the answer. So a server reads for
/// this long after its response.
pub(crate) const LINGER: Duration = Duration::from_millis(100);
/// One more hangs up on the oldest, so that idle connections cannot lock out a probe.
pub(crate) const MOST_CONNECTIONS: usize = 32;

pub(crate) trait Pages {
    fn metrics(&self) -> String;
    /// Why the process should be restarted, if it should.
    fn not_live(&self) -> Option<String>;
    /// Why it takes no work, if it does not.
    fn not_ready(&self) -> Option<String>;
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    route: Route,
    is_head: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Metrics,
    Live,
    Ready,
    UnknownPath,
    UnknownMethod,
    /// With this status.
    Refused(&'static str),
}

impl Request {
    pub const MALFORMED: Self = Self::refused("400 Bad Request");
    pub const TOO_SLOW: Self = Self::refused("408 Request Timeout");
    const TOO_LONG: Self = Self::refused("431 Request Header Fields Too Large");

    const fn refused(status: &'static str) -> Self {
        Self { route: Route::Refused(status), is_head: false }
    }

    /// `None` while more bytes are needed.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let Ok(progress) = request.parse(bytes) else { return Some(Self::MALFORMED) };
        if progress.is_partial() {
            return (bytes.len() >= LONGEST_REQUEST).then_some(Self::TOO_LONG);
        }
        let route = match (request.method, request.path.and_then(|path| path.split('?').next())) {
            (Some("GET" | "HEAD"), Some("/metrics")) => Route::Metrics,
            (Some("GET" | "HEAD"), Some("/livez")) => Route::Live,
            (Some("GET" | "HEAD"), Some("/readyz")) => Route::Ready,
            (Some("GET" | "HEAD"), _) => Route::UnknownPath,
            _ => Route::UnknownMethod,
        };
        Some(Self { route, is_head: request.method == Some("HEAD") })
    }

    pub fn is_scrape(self) -> bool {
        self.route == Route::Metrics
    }

    pub fn response(self, pages: &dyn Pages) -> String {
        let probe = |problem: Option<String>| {
            problem.map_or(("200 OK", "ok\n".into()), |why| ("503 Service Unavailable", why + "\n"))
        };
        let (status, body) = match self.route {
            Route::Metrics => ("200 OK", pages.metrics()),
            Route::Live => probe(pages.not_live()),
            Route::Ready => probe(pages.not_ready()),
            Route::UnknownPath => ("404 Not Found", "Try /metrics, /livez or /readyz\n".into()),
            Route::UnknownMethod => ("405 Method Not Allowed", "Only GET and HEAD are served\n".into()),
            Route::Refused(status) => (status, format!("{status}\n")),
        };
        let (length, body) = (body.len(), if self.is_head { "" } else { &body });
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )
    }
}
