//! The template's own side: it waits for the supervisor's orders, and starts no thread.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{SupervisedWorker, Terms, start};
use crate::core::error::Result;
use crate::features::supervisor::birth;
use crate::features::supervisor::channel::{self, ChannelReader, Instruction, Report, is_transient};
use crate::features::supervisor::siblings::Siblings;

/// A signal ends the wait sooner.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What Ruby does next for a [`Template`].
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateStep {
    /// Forks the worker with this index. That calls [`Template::become_worker`], and the template [`Template::forked`].
    Fork(usize),
    /// Exits, since the supervisor is gone.
    Exit,
}

/// Made in a warm worker, and used in the copy of it that the others are forked from.
pub struct Template {
    socket: UnixStream,
    inbox: ChannelReader,
    siblings: Option<&'static Siblings>,
    /// Those of its workers.
    terms: Terms,
    /// The socket of the worker that is being forked.
    forking: Option<UnixStream>,
}

impl Template {
    /// In a worker that has retired, if the supervisor wants a template of it. The reporter ends, until [`Self::close`].
    pub fn claim() -> Option<Self> {
        let worker = SupervisedWorker::current()?;
        let socket = worker.template_socket.lock().take()?;
        worker.reporter.lock().take()?.join(Instant::now() + worker.terms.exit_time).then(|| Self {
            socket,
            inbox: ChannelReader::default(),
            siblings: worker.siblings,
            terms: Terms { generation: worker.terms.generation + 1, ..worker.terms },
            forking: None,
        })
    }

    /// In that worker, after the fork.
    pub fn close(self) -> Result<()> {
        SupervisedWorker::current().map_or(Ok(()), SupervisedWorker::start_reporter)
    }

    /// Its socket to the supervisor.
    pub fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    /// Right after its fork. False if it is no longer wanted.
    pub fn announce(&self) -> bool {
        birth::announce(&self.socket)
    }

    /// Tells the supervisor that it can fork.
    pub fn report_ready(&self) {
        // If the supervisor is gone, the next step finds that out.
        let _ = channel::send(&self.socket, &Report::Booted);
    }

    /// The supervisor asks for one worker at a time.
    pub fn next_step(&mut self) -> Option<TemplateStep> {
        match self.receive() {
            Ok(Some(Instruction::Fork(index))) => {
                self.forking = self.inbox.take_socket();
                self.forking.is_some().then_some(TemplateStep::Fork(index))
            }
            Err(error) if !is_transient(&error) => Some(TemplateStep::Exit),
            _ => None,
        }
    }

    /// In the template, whether or not the fork worked. The supervisor learns that from the worker's socket.
    pub fn forked(&mut self) {
        self.forking = None;
    }

    /// In the new worker. False if it is no longer wanted.
    pub fn become_worker(self) -> Result<bool> {
        let Some(socket) = self.forking.filter(birth::announce) else { return Ok(false) };
        start(socket, self.siblings, self.terms).map(|()| true)
    }

    fn receive(&mut self) -> io::Result<Option<Instruction>> {
        self.socket.set_read_timeout(Some(LONGEST_WAIT))?;
        Ok(self.inbox.receive(&self.socket)?.pop())
    }
}
