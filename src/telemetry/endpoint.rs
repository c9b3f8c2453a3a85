//! A small HTTP server for `/metrics`, `/livez` and `/readyz`. It never needs the GVL or Redis.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Deserialize;

use crate::Waker;
use crate::runtime::diagnostics::{Diagnostics, Event};
use crate::runtime::service::Task;

const LONGEST_REQUEST: usize = 8192;
const REQUEST_DEADLINE: Duration = Duration::from_secs(1);
const RESPONSE_DEADLINE: Duration = Duration::from_secs(10);
/// One more hangs up on the oldest, so that idle connections cannot lock out a probe.
const MOST_CONNECTIONS: usize = 32;
const ACCEPT_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const BIND_RETRY: Duration = Duration::from_secs(1);
const THREAD_STACK: usize = 256 << 10;

static LISTENER_FD: AtomicI32 = AtomicI32::new(-1);

/// Gives up the listener's descriptor, for a forked child to close. Safe to call between fork and exec.
pub fn take_listener_fd() -> Option<RawFd> {
    Some(LISTENER_FD.swap(-1, Ordering::SeqCst)).filter(|fd| *fd >= 0)
}

pub(super) fn is_listening() -> bool {
    LISTENER_FD.load(Ordering::SeqCst) >= 0
}

/// The first free port of the range is taken.
#[derive(Deserialize)]
pub(crate) struct Address {
    bind: String,
    first_port: u16,
    last_port: u16,
}

pub(crate) trait Pages: Send + Sync + 'static {
    fn metrics(&self) -> String;
    /// Why the process should be restarted, if it should.
    fn not_live(&self) -> Option<String>;
    /// Why it takes no work, if it does not.
    fn not_ready(&self) -> Option<String>;
}

pub(crate) struct Endpoint {
    address: Address,
    listener: Option<TcpListener>,
    bind_reported: bool,
    connections: VecDeque<Weak<TcpStream>>,
    pages: Arc<dyn Pages>,
    diagnostics: Arc<Diagnostics>,
}

impl Endpoint {
    pub fn new(address: Address, pages: Arc<dyn Pages>, diagnostics: &Arc<Diagnostics>) -> Self {
        Self {
            address,
            listener: None,
            bind_reported: false,
            connections: VecDeque::new(),
            pages,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Returns where it listens.
    pub fn bind(&mut self) -> Option<String> {
        let Address { bind, first_port, last_port } = &self.address;
        let mut attempts = (*first_port..=*last_port).map(|port| TcpListener::bind((bind.as_str(), port)));
        let first = attempts.next()?;
        let bound = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error));
        match bound
            .and_then(|listener| listener.set_nonblocking(true).and(listener.local_addr()).map(|at| (listener, at)))
        {
            Ok((listener, at)) => {
                LISTENER_FD.store(listener.as_raw_fd(), Ordering::SeqCst);
                self.listener = Some(listener);
                Some(at.to_string())
            }
            Err(error) => {
                if !std::mem::replace(&mut self.bind_reported, true) {
                    let ports = if first_port == last_port {
                        first_port.to_string()
                    } else {
                        format!("{first_port}-{last_port}")
                    };
                    self.diagnostics.report(Event::Error(format!(
                        "Cannot serve metrics on {bind}:{ports}, and will keep trying: {error}"
                    )));
                }
                None
            }
        }
    }

    fn serve(&mut self, stream: TcpStream) -> io::Result<()> {
        self.connections.retain(|connection| connection.strong_count() > 0);
        if self.connections.len() >= MOST_CONNECTIONS
            && let Some(oldest) = self.connections.pop_front().and_then(|oldest| oldest.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        let (stream, pages) = (Arc::new(stream), Arc::clone(&self.pages));
        self.connections.push_back(Arc::downgrade(&stream));
        let answer = move || {
            // A client that has gone away needs no answer.
            let _ = answer(&stream, pages.as_ref());
            // A forked child may hold a copy of the socket, so closing ours would not end the response.
            let _ = stream.shutdown(Shutdown::Both);
        };
        std::thread::Builder::new().name("oxide-http".into()).stack_size(THREAD_STACK).spawn(answer).map(drop)
    }
}

impl Task for Endpoint {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let Some(listener) = &self.listener else {
            let Some(at) = self.bind() else { return BIND_RETRY };
            self.diagnostics.report(Event::Info(format!("Serving metrics on {at}")));
            return Duration::ZERO;
        };
        // An interrupted poll just leads to an accept that would block.
        let _ = poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&ACCEPT_WAIT));
        match listener.accept().and_then(|(stream, _)| self.serve(stream)) {
            // Out of descriptors or threads, most likely: trying again at once would spin.
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Duration::from_millis(50),
            _ => Duration::ZERO,
        }
    }

    fn finish(&mut self) {
        take_listener_fd();
    }
}

fn answer(mut stream: &TcpStream, pages: &dyn Pages) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    let probe = |problem: Option<String>| {
        problem.map_or(("200 OK", "ok\n".into()), |why| ("503 Service Unavailable", why + "\n"))
    };
    let request = read_request(stream);
    let (status, body) = match request.as_ref().map(|(method, path)| (method.as_str(), path.split('?').next())) {
        Ok(("GET" | "HEAD", Some("/metrics"))) => ("200 OK", pages.metrics()),
        Ok(("GET" | "HEAD", Some("/livez"))) => probe(pages.not_live()),
        Ok(("GET" | "HEAD", Some("/readyz"))) => probe(pages.not_ready()),
        Ok(("GET" | "HEAD", _)) => ("404 Not Found", "Try /metrics, /livez or /readyz\n".into()),
        Ok(_) => ("405 Method Not Allowed", "Only GET and HEAD are served\n".into()),
        Err(status) => (*status, format!("{status}\n")),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let body = if request.is_ok_and(|(method, _)| method == "HEAD") { "" } else { &body };
    let deadline = Instant::now() + RESPONSE_DEADLINE;
    for chunk in [head.as_bytes()].into_iter().chain(body.as_bytes().chunks(64 << 10)) {
        stream.set_write_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        stream.write_all(chunk)?;
    }
    // Closing with input unread would reset the connection, and the client could lose the answer.
    stream.shutdown(Shutdown::Write)?;
    stream.set_read_timeout(Some(Duration::from_millis(100)))?;
    stream.read(&mut vec![0; 64 << 10]).map(drop)
}

/// The method and the path, or the status that refuses the request.
fn read_request(mut stream: &TcpStream) -> Result<(String, String), &'static str> {
    let (mut buffer, mut filled, deadline) = ([0; LONGEST_REQUEST], 0, Instant::now() + REQUEST_DEADLINE);
    while filled < buffer.len() {
        let timeout = stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())));
        match timeout.and_then(|()| stream.read(&mut buffer[filled..])) {
            Ok(0) => return Err("400 Bad Request"),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => return Err("408 Request Timeout"),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&buffer[..filled]).map_err(|_| "400 Bad Request")?.is_complete() {
            return Ok((request.method.unwrap_or_default().into(), request.path.unwrap_or_default().into()));
        }
    }
    Err("431 Request Header Fields Too Large")
}
