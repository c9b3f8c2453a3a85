//! The supervisor's `metrics_port`. It serves what a worker's port does, but without threads, and so never blocks.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::children::Children;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::supervisor::channel;
use crate::features::supervisor::channel::is_transient;
use crate::features::telemetry::endpoint::http::{
    LINGER, LONGEST_REQUEST, MOST_CONNECTIONS, Pages, REQUEST_DEADLINE, RESPONSE_DEADLINE, Request,
};
use crate::features::telemetry::endpoint::listener::{Address, BIND_RETRY, Listener};

/// How long a scrape waits for a worker, which answers without the GVL.
const WORKER_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Port {
    listener: Listener,
    address: Option<String>,
    next_bind: Instant,
    /// Set after a failed accept, when descriptors have most likely run out. Polling the listener would then spin.
    is_overloaded: bool,
    clients: VecDeque<Client>,
    /// When the workers were asked for their metrics, while clients wait for them.
    scrape_began: Option<Instant>,
    diagnostics: Arc<Diagnostics>,
}

impl Port {
    pub fn new(address: Address, diagnostics: &Arc<Diagnostics>) -> Self {
        let mut listener = Listener::new(address);
        Self {
            address: listener.bind(diagnostics),
            listener,
            next_bind: Instant::now() + BIND_RETRY,
            is_overloaded: false,
            clients: VecDeque::new(),
            scrape_began: None,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Where it listens, once it does.
    pub fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let listener = self.listener.socket().filter(|_| !self.is_overloaded);
        let listener = listener.map(|socket| PollFd::new(socket, PollFlags::IN));
        listener.into_iter().chain(self.clients.iter().filter_map(Client::poll_fd))
    }

    /// Takes every connection as far as it goes without waiting.
    pub fn serve(&mut self, children: &mut Children) {
        self.bind_if_due(children);
        self.accept();
        self.clients.retain_mut(|client| client.advance(children).unwrap_or(false));
        self.scrape(children);
    }

    fn bind_if_due(&mut self, children: &Children) {
        if self.address.is_some() || Instant::now() < self.next_bind {
            return;
        }
        (self.address, self.next_bind) = (self.listener.bind(&self.diagnostics), Instant::now() + BIND_RETRY);
        let Some(address) = &self.address else { return };
        self.diagnostics.report(Event::Info(format!("Serving metrics on {address}")));
        children.iter().for_each(|child| _ = child.send(&channel::Request::Listening(address.clone())));
    }

    fn accept(&mut self) {
        let Some(listener) = self.listener.socket() else { return };
        let client = listener.accept().and_then(|(stream, _)| Client::new(stream));
        self.is_overloaded = client.as_ref().is_err_and(|error| !is_transient(error));
        self.clients.extend(client);
        if self.clients.len() > MOST_CONNECTIONS {
            self.clients.pop_front();
        }
    }

    fn scrape(&mut self, children: &mut Children) {
        if !self.clients.iter().any(|client| matches!(client.stage, Stage::AwaitingMetrics(_))) {
            self.scrape_began = None;
            return;
        }
        let began = *self.scrape_began.get_or_insert_with(|| {
            children.request_metrics();
            Instant::now()
        });
        if began.elapsed() < WORKER_DEADLINE && children.iter().any(|child| child.owes_metrics) {
            return;
        }
        self.scrape_began = None;
        for client in &mut self.clients {
            if let Stage::AwaitingMetrics(request) = client.stage {
                client.respond(request, children);
            }
        }
    }
}

struct Client {
    stream: TcpStream,
    stage: Stage,
    deadline: Instant,
}

enum Stage {
    Reading(Vec<u8>),
    AwaitingMetrics(Request),
    Writing { response: String, sent: usize },
    Lingering,
}

impl Client {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, stage: Stage::Reading(Vec::new()), deadline: Instant::now() + REQUEST_DEADLINE })
    }

    fn poll_fd(&self) -> Option<PollFd<'_>> {
        match self.stage {
            Stage::Reading(_) | Stage::Lingering => Some(PollFd::new(&self.stream, PollFlags::IN)),
            Stage::Writing { .. } => Some(PollFd::new(&self.stream, PollFlags::OUT)),
            Stage::AwaitingMetrics(_) => None,
        }
    }

    /// False once the connection can be closed.
    fn advance(&mut self, pages: &dyn Pages) -> io::Result<bool> {
        let (mut buffer, is_late) = ([0; LONGEST_REQUEST], Instant::now() >= self.deadline);
        match &mut self.stage {
            Stage::Reading(bytes) => {
                let request = match if_ready(self.stream.read(&mut buffer[bytes.len()..]))? {
                    Some(0) => Some(Request::MALFORMED),
                    Some(count) => {
                        bytes.extend_from_slice(&buffer[bytes.len()..][..count]);
                        Request::parse(bytes)
                    }
                    None => None,
                };
                match request.or(is_late.then_some(Request::TOO_SLOW)) {
                    Some(request) if request.is_scrape() => self.stage = Stage::AwaitingMetrics(request),
                    Some(request) => self.respond(request, pages),
                    None => {}
                }
                Ok(true)
            }
            Stage::AwaitingMetrics(_) => Ok(true),
            Stage::Writing { response, sent } => {
                *sent += if_ready(self.stream.write(&response.as_bytes()[*sent..]))?.unwrap_or(0);
                if *sent == response.len() {
                    (self.stage, self.deadline) = (Stage::Lingering, Instant::now() + LINGER);
                    self.stream.shutdown(Shutdown::Write)?;
                }
                Ok(!is_late)
            }
            Stage::Lingering => Ok(if_ready(self.stream.read(&mut buffer))? != Some(0) && !is_late),
        }
    }

    fn respond(&mut self, request: Request, pages: &dyn Pages) {
        self.stage = Stage::Writing { response: request.response(pages), sent: 0 };
        self.deadline = Instant::now() + RESPONSE_DEADLINE;
    }
}

fn if_ready(transfer: io::Result<usize>) -> io::Result<Option<usize>> {
    transfer.map(Some).or_else(|error| if is_transient(&error) { Ok(None) } else { Err(error) })
}
