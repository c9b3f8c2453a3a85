//! The requests that `metrics_port` answers, and its responses.

pub(super) const LONGEST_REQUEST: usize = 8192;

pub(crate) trait Pages {
    fn metrics(&self) -> String;
    /// Why the process should be restarted, if it should.
    fn not_live(&self) -> Option<String>;
    /// Why it takes no work, if it does not.
    fn not_ready(&self) -> Option<String>;
}

#[derive(Clone, Copy)]
pub(super) struct HttpRequest {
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

impl HttpRequest {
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

    /// `None` for a scrape, for which a supervisor must first ask its workers.
    pub fn answer(self, pages: &dyn Pages) -> Option<String> {
        let probe = |problem: Option<String>| {
            problem.map_or(("200 OK", "ok\n".into()), |why| ("503 Service Unavailable", why + "\n"))
        };
        let (status, body) = match self.route {
            Route::Metrics => return None,
            Route::Live => probe(pages.not_live()),
            Route::Ready => probe(pages.not_ready()),
            Route::UnknownPath => ("404 Not Found", "Try /metrics, /livez or /readyz\n".into()),
            Route::UnknownMethod => ("405 Method Not Allowed", "Only GET and HEAD are served\n".into()),
            Route::Refused(status) => (status, format!("{status}\n")),
        };
        Some(self.response(status, &body))
    }

    pub fn response(self, status: &str, body: &str) -> String {
        let (length, body) = (body.len(), if self.is_head { "" } else { body });
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )
    }
}
