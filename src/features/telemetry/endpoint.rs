//! A small HTTP server for `/metrics`, `/livez` and `/readyz`. It never needs the GVL or Redis.

mod http;
pub(crate) mod server;

use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::time::Duration;

pub(crate) use http::Pages;
use rustix::event::{Timespec, poll};
pub(crate) use server::Address;
use server::Server;

use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::runtime::service::Task;

/// The longest that a deadline, or the end of the process, can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

static LISTENER_FD: AtomicI32 = AtomicI32::new(-1);

/// Gives up the listener's descriptor, for a forked child to close. Safe to call between fork and exec.
pub fn take_listener_fd() -> Option<RawFd> {
    Some(LISTENER_FD.swap(-1, Ordering::SeqCst)).filter(|fd| *fd >= 0)
}

/// Set in a process whose supervisor serves its metrics.
pub(crate) static SERVED_PID: AtomicU32 = AtomicU32::new(0);

/// Whether this process's metrics can be scraped, on its own port or its supervisor's.
pub(super) fn is_listening() -> bool {
    LISTENER_FD.load(Ordering::SeqCst) >= 0 || SERVED_PID.load(Ordering::SeqCst) == std::process::id()
}

/// The thread that serves the port of a worker without a supervisor.
pub(crate) struct Endpoint {
    server: Server,
    pages: Arc<dyn Pages + Send + Sync>,
}

impl Endpoint {
    pub fn new(address: Address, pages: Arc<dyn Pages + Send + Sync>, diagnostics: &Arc<Diagnostics>) -> Self {
        let endpoint = Self { server: Server::new(address, diagnostics), pages };
        endpoint.note_listener();
        endpoint
    }

    /// Where it listens, once it does.
    pub fn address(&self) -> Option<String> {
        self.server.address()
    }

    fn note_listener(&self) {
        LISTENER_FD.store(self.server.listener().map_or(-1, AsRawFd::as_raw_fd), Ordering::SeqCst);
    }
}

impl Task for Endpoint {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if self.server.bind_again().is_some() {
            self.note_listener();
        }
        // After an interrupted poll, no socket is ready, and none of them blocks.
        let _ = poll(&mut Vec::from_iter(self.server.poll_fds()), Some(&TICK));
        self.server.serve(self.pages.as_ref());
        if self.server.has_scrapes() {
            self.server.answer_scrapes(&self.pages.metrics());
        }
        Duration::ZERO
    }

    fn finish(&mut self) {
        take_listener_fd();
    }
}
