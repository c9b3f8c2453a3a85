//! A template as its supervisor sees it.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, kill_process};

use crate::features::supervisor::birth::Birth;
use crate::features::supervisor::channel::{self, ChannelReader, Instruction, Report, is_transient};

pub(super) struct TemplateProcess {
    pub pid: Pid,
    /// Counts the supervisor's templates from 1, and marks this one's workers.
    pub number: u32,
    /// How many of its workers have crashed soon after their boot.
    pub early_crashes: u32,
    /// The worker that it is forking, with its position.
    pub forking: Option<(usize, Birth)>,
    socket: UnixStream,
    inbox: ChannelReader,
    forked: Instant,
    has_ended: bool,
}

impl TemplateProcess {
    pub fn new(pid: Pid, socket: UnixStream, number: u32) -> Self {
        let (inbox, forked) = (ChannelReader::default(), Instant::now());
        Self { pid, number, early_crashes: 0, forking: None, socket, inbox, forked, has_ended: false }
    }

    /// Whether it has prepared its memory, or why it never will.
    pub fn check_ready(&mut self, patience: Duration) -> Result<bool, &'static str> {
        match self.inbox.receive(&self.socket) {
            Ok(reports) => Ok(reports.iter().any(|report| matches!(report, Report::Booted))),
            Err(error) if !is_transient(&error) => Err("it ended before it was ready"),
            Err(_) if self.forked.elapsed() >= patience => Err("it was not ready in time"),
            Err(_) => Ok(false),
        }
    }

    pub fn fork(&mut self, position: usize, patience: Duration) -> std::io::Result<()> {
        let (birth, theirs) = Birth::new(patience)?;
        channel::send_with_socket(&self.socket, &Instruction::Fork(position), &theirs)?;
        self.forking = Some((position, birth));
        Ok(())
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.forking.as_ref().map(|(_, birth)| birth.poll_fd())
    }

    pub fn readiness_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.socket, PollFlags::IN)
    }

    /// Whether the process that has ended is this one, whose pid may then go to another.
    pub fn note_end(&mut self, pid: Pid) -> bool {
        self.has_ended |= pid == self.pid;
        pid == self.pid
    }

    /// It has nothing to finish. This is not its `Drop`, which also runs in each worker that the supervisor forks.
    pub fn kill(self) {
        if !self.has_ended {
            let _ = kill_process(self.pid, Signal::KILL);
        }
    }
}
