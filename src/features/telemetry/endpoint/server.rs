//! The server of `metrics_port`. A supervisor may start no thread, so it never blocks, and its owner does the polling.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use serde::Deserialize;

use super::http::{HttpRequest, LONGEST_REQUEST, Pages};
use crate::core::runtime::diagnostics::{Diagnostics, Event};

const BIND_RETRY: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(1);
const RESPONSE_DEADLINE: Duration = Duration::from_secs(10);
/// Closing with input unread would reset the connection, and the client could lose the answer. So we read for this
/// long after a response.
const LINGER: Duration = Duration::from_millis(100);
/// One more hangs up on the oldest, so that idle connections cannot lock out a probe.
const MOST_CONNECTIONS: usize = 32;

/// The first free port of the range is taken.
#[derive(Deserialize)]
pub(crate) struct Address {
    bind: String,
    first_port: u16,
    last_port: u16,
}

pub(crate) struct Server {
    address: Address,
    /// `None` while another process has the port.
    listener: Option<TcpListener>,
    next_bind: Instant,
    /// Set after a failed accept, when descriptors have most likely run out. Polling the listener would then spin.
    is_overloaded: bool,
    clients: VecDeque<Client>,
    diagnostics: Arc<Diagnostics>,
}

impl Server {
    /// If it cannot listen yet, it says so once, and [`Self::bind_again`] keeps trying.
    pub fn new(address: Address, diagnostics: &Arc<Diagnostics>) -> Self {
        let listener = address.listen().inspect_err(|error| {
            let Address { bind, first_port, last_port } = &address;
            let last = if first_port == last_port { String::new() } else { format!("-{last_port}") };
            let message = format!("Cannot serve metrics on {bind}:{first_port}{last}, and will keep trying: {error}");
            diagnostics.report(Event::Error(message));
        });
        Self {
            address,
            listener: listener.ok(),
            next_bind: Instant::now() + BIND_RETRY,
            is_overloaded: false,
            clients: VecDeque::new(),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    pub fn listener(&self) -> Option<&TcpListener> {
        self.listener.as_ref()
    }

    /// Where it listens, once it does.
    pub fn address(&self) -> Option<String> {
        Some(self.listener()?.local_addr().ok()?.to_string())
    }

    /// Returns where it listens, if that has only now begun.
    pub fn bind_again(&mut self) -> Option<String> {
        if self.listener.is_some() || Instant::now() < self.next_bind {
            return None;
        }
        (self.listener, self.next_bind) = (self.address.listen().ok(), Instant::now() + BIND_RETRY);
        self.address().inspect(|at| self.diagnostics.report(Event::Info(format!("Serving metrics on {at}"))))
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let listener = self.listener().filter(|_| !self.is_overloaded);
        let listener = listener.map(|socket| PollFd::new(socket, PollFlags::IN));
        listener.into_iter().chain(self.clients.iter().filter_map(Client::poll_fd))
    }

    /// Takes every connection as far as it goes without waiting. Scrapes are left for [`Self::answer_scrapes`].
    pub fn serve(&mut self, pages: &dyn Pages) {
        let Some(listener) = &self.listener else { return };
        let client = listener.accept().and_then(|(stream, _)| Client::new(stream));
        self.is_overloaded = client.as_ref().is_err_and(|error| !is_transient(error));
        self.clients.extend(client);
        let mut is_one_too_many = self.clients.len() > MOST_CONNECTIONS;
        self.clients.retain_mut(|client| {
            let stays = !std::mem::take(&mut is_one_too_many) && client.advance(pages).unwrap_or(false);
            if !stays {
                // A forked child may have a copy of the socket, so closing ours would not end the connection.
                let _ = client.stream.shutdown(Shutdown::Both);
            }
            stays
        });
    }

    pub fn has_scrapes(&self) -> bool {
        self.clients.iter().any(|client| matches!(client.stage, ClientStage::AwaitingMetrics(_)))
    }

    pub fn answer_scrapes(&mut self, metrics: &str) {
        for client in &mut self.clients {
            if let ClientStage::AwaitingMetrics(request) = client.stage {
                client.respond(request.response("200 OK", metrics));
            }
        }
    }
}

impl Address {
    fn listen(&self) -> io::Result<TcpListener> {
        let bind = |port| TcpListener::bind((self.bind.as_str(), port));
        let mut later_ports = (self.first_port..=self.last_port).skip(1);
        let listener =
            bind(self.first_port).or_else(|error| later_ports.find_map(|port| bind(port).ok()).ok_or(error))?;
        listener.set_nonblocking(true).map(|()| listener)
    }
}

struct Client {
    stream: TcpStream,
    stage: ClientStage,
    deadline: Instant,
}

enum ClientStage {
    Reading(Vec<u8>),
    AwaitingMetrics(HttpRequest),
    Writing { response: String, sent: usize },
    Lingering,
}

impl Client {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, stage: ClientStage::Reading(Vec::new()), deadline: Instant::now() + REQUEST_DEADLINE })
    }

    fn poll_fd(&self) -> Option<PollFd<'_>> {
        match self.stage {
            ClientStage::Reading(_) | ClientStage::Lingering => Some(PollFd::new(&self.stream, PollFlags::IN)),
            ClientStage::Writing { .. } => Some(PollFd::new(&self.stream, PollFlags::OUT)),
            ClientStage::AwaitingMetrics(_) => None,
        }
    }

    /// False once the connection can be closed.
    fn advance(&mut self, pages: &dyn Pages) -> io::Result<bool> {
        let (mut buffer, is_late) = ([0; LONGEST_REQUEST], Instant::now() >= self.deadline);
        match &mut self.stage {
            ClientStage::Reading(bytes) => {
                let request = match if_ready(self.stream.read(&mut buffer[bytes.len()..]))? {
                    Some(0) => Some(HttpRequest::MALFORMED),
                    Some(count) => {
                        bytes.extend_from_slice(&buffer[bytes.len()..][..count]);
                        HttpRequest::parse(bytes)
                    }
                    None => None,
                };
                if let Some(request) = request.or(is_late.then_some(HttpRequest::TOO_SLOW)) {
                    match request.answer(pages) {
                        Some(response) => self.respond(response),
                        None => self.stage = ClientStage::AwaitingMetrics(request),
                    }
                }
                Ok(true)
            }
            ClientStage::AwaitingMetrics(_) => Ok(true),
            ClientStage::Writing { response, sent } => {
                *sent += if_ready(self.stream.write(&response.as_bytes()[*sent..]))?.unwrap_or(0);
                if *sent == response.len() {
                    (self.stage, self.deadline) = (ClientStage::Lingering, Instant::now() + LINGER);
                    self.stream.shutdown(Shutdown::Write)?;
                }
                Ok(!is_late)
            }
            ClientStage::Lingering => Ok(if_ready(self.stream.read(&mut buffer))? != Some(0) && !is_late),
        }
    }

    fn respond(&mut self, response: String) {
        self.stage = ClientStage::Writing { response, sent: 0 };
        self.deadline = Instant::now() + RESPONSE_DEADLINE;
    }
}

fn if_ready(transfer: io::Result<usize>) -> io::Result<Option<usize>> {
    transfer.map(Some).or_else(|error| if is_transient(&error) { Ok(None) } else { Err(error) })
}

/// Whether a socket's error only says that there is nothing to do yet.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
