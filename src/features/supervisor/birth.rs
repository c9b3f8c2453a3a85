//! How the supervisor learns of a process that it did not fork.
//!
//! Such a process is forked twice, and the one in between exits, so the kernel makes it the child of the supervisor,
//! which is a subreaper. From then on it is like any other child. It begins with its end of a socket, sends its pid,
//! and does nothing until it is answered. So a supervisor that has changed its mind only has to close the socket.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, getpid};

use super::channel::{is_transient, socket_pair};

/// In the new process. False if it is not wanted.
pub(super) fn announce(mut socket: &UnixStream) -> bool {
    socket.write_all(&getpid().as_raw_pid().to_ne_bytes()).and_then(|()| socket.read_exact(&mut [0])).is_ok()
}

/// A process that the supervisor has asked for.
pub(super) struct Birth {
    socket: UnixStream,
    deadline: Instant,
}

impl Birth {
    /// Also returns the new process's end of the socket.
    pub fn new(patience: Duration) -> io::Result<(Self, UnixStream)> {
        socket_pair().map(|(socket, theirs)| (Self { socket, deadline: Instant::now() + patience }, theirs))
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.socket, PollFlags::IN)
    }

    /// The process and its socket once it is there, or why it never will be.
    pub fn check(&self) -> Result<Option<(Pid, UnixStream)>, &'static str> {
        const FAILED: &str = "the fork failed";
        let mut pid = [0; 4];
        match (&self.socket).read_exact(&mut pid) {
            Ok(()) => {
                let pid = Pid::from_raw(i32::from_ne_bytes(pid).max(0)).ok_or(FAILED)?;
                let mut socket = self.socket.try_clone().map_err(|_| FAILED)?;
                socket.write_all(&[0]).map_err(|_| FAILED)?;
                Ok(Some((pid, socket)))
            }
            Err(error) if !is_transient(&error) => Err(FAILED),
            Err(_) if Instant::now() >= self.deadline => Err("the fork did not come in time"),
            Err(_) => Ok(None),
        }
    }
}
