//! A small HTTP server for `/metrics`, `/livez` and `/readyz`. It never needs the GVL or Redis.

pub(crate) mod http;
pub(crate) mod listener;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub(crate) use http::Pages;
use http::{LINGER, LONGEST_REQUEST, MOST_CONNECTIONS, REQUEST_DEADLINE, RESPONSE_DEADLINE, Request};
pub(crate) use listener::Address;
use listener::{BIND_RETRY, Listener};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::service::Task;

const ACCEPT_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const THREAD_STACK: usize = 256 << 10;

static LISTENER_FD: AtomicI32 = AtomicI32::new(-1);

/// Gives up the listener's descriptor, for a forked child to close. Safe to call between fork and exec.
pub fn take_listener_fd() -> Option<RawFd> {
    Some(LISTENER_FD.swap(-1, Ordering::SeqCst)).filter(|fd| *fd >= 0)
}

/// Set in a process whose supervisor serves its metrics.
pub(crate) static SERVED_PID: std::sync::OnceLock<u32> = std::sync::OnceLock::new();

/// Whether this process's metrics can be scraped, on its own port or its supervisor's.
pub(super) fn is_listening() -> bool {
    LISTENER_FD.load(Ordering::SeqCst) >= 0 || SERVED_PID.get() == Some(&std::process::id())
}

pub(crate) struct Endpoint {
    listener: Listener,
    connections: VecDeque<Weak<TcpStream>>,
    pages: Arc<dyn Pages + Send + Sync>,
    diagnostics: Arc<Diagnostics>,
}

impl Endpoint {
    pub fn new(address: Address, pages: Arc<dyn Pages + Send + Sync>, diagnostics: &Arc<Diagnostics>) -> Self {
        let (listener, diagnostics) = (Listener::new(address), Arc::clone(diagnostics));
        Self { listener, connections: VecDeque::new(), pages, diagnostics }
    }

    /// Returns where it listens.
    pub fn bind(&mut self) -> Option<String> {
        let at = self.listener.bind(&self.diagnostics)?;
        LISTENER_FD.store(self.listener.socket()?.as_raw_fd(), Ordering::SeqCst);
        Some(at)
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
        let Some(listener) = self.listener.socket() else {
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
    let response = read_request(stream).response(pages);
    let deadline = Instant::now() + RESPONSE_DEADLINE;
    for chunk in response.as_bytes().chunks(64 << 10) {
        stream.set_write_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        stream.write_all(chunk)?;
    }
    stream.shutdown(Shutdown::Write)?;
    stream.set_read_timeout(Some(LINGER))?;
    stream.read(&mut vec![0; 64 << 10]).map(drop)
}

fn read_request(mut stream: &TcpStream) -> Request {
    let (mut buffer, mut filled, deadline) = ([0; LONGEST_REQUEST], 0, Instant::now() + REQUEST_DEADLINE);
    loop {
        let timeout = stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())));
        match timeout.and_then(|()| stream.read(&mut buffer[filled..])) {
            Ok(0) => return Request::MALFORMED,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => return Request::TOO_SLOW,
        }
        if let Some(request) = Request::parse(&buffer[..filled]) {
            return request;
        }
    }
}
