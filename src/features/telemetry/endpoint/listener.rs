//! The socket for `metrics_port`, which another process may hold for a while.

use std::net::TcpListener;
use std::time::Duration;

use serde::Deserialize;

use crate::core::runtime::diagnostics::{Diagnostics, Event};

pub(crate) const BIND_RETRY: Duration = Duration::from_secs(1);

/// The first free port of the range is taken.
#[derive(Deserialize)]
pub(crate) struct Address {
    bind: String,
    first_port: u16,
    last_port: u16,
}

pub(crate) struct Listener {
    address: Address,
    socket: Option<TcpListener>,
    failure_reported: bool,
}

impl Listener {
    pub fn new(address: Address) -> Self {
        Self { address, socket: None, failure_reported: false }
    }

    /// Once bound. It does not block.
    pub fn socket(&self) -> Option<&TcpListener> {
        self.socket.as_ref()
    }

    /// Returns where it listens. Only the first failure is reported.
    pub fn bind(&mut self, diagnostics: &Diagnostics) -> Option<String> {
        let Address { bind, first_port, last_port } = &self.address;
        let mut attempts = (*first_port..=*last_port).map(|port| TcpListener::bind((bind.as_str(), port)));
        let first = attempts.next()?;
        let bound = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error));
        match bound.and_then(|socket| socket.set_nonblocking(true).and(socket.local_addr()).map(|at| (socket, at))) {
            Ok((socket, at)) => {
                self.socket = Some(socket);
                Some(at.to_string())
            }
            Err(error) => {
                if !std::mem::replace(&mut self.failure_reported, true) {
                    let last = if first_port == last_port { String::new() } else { format!("-{last_port}") };
                    diagnostics.report(Event::Error(format!(
                        "Cannot serve metrics on {bind}:{first_port}{last}, and will keep trying: {error}"
                    )));
                }
                None
            }
        }
    }
}
