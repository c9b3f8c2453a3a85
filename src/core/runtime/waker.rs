//! The one way a thread sleeps: until a deadline, a wake-up or an interrupt.

use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, select};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Wakes one sleeper. A wake-up that comes before the sleep is kept, so none is missed.
#[derive(Clone)]
pub struct Waker(Arc<Inner>);

struct Inner {
    wake_up: Sender<()>,
    wake_ups: Receiver<()>,
    interrupted: AtomicBool,
    /// A thread that sleeps on a socket cannot also sleep on a channel, so its wake-ups pass through this pair too.
    pipe: OnceLock<(UnixStream, UnixStream)>,
}

impl Default for Waker {
    fn default() -> Self {
        let (wake_up, wake_ups) = bounded(1);
        Self(Arc::new(Inner { wake_up, wake_ups, interrupted: AtomicBool::new(false), pipe: OnceLock::new() }))
    }
}

impl Waker {
    /// Tells the sleeper to give up what it is waiting for.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Release);
        self.wake();
    }

    pub(crate) fn interrupted(&self) -> bool {
        self.0.interrupted.load(Ordering::Acquire)
    }

    pub(crate) fn wake(&self) {
        // A full channel already has a wake-up.
        if self.0.wake_up.try_send(()).is_ok()
            && let Some((writer, _)) = self.0.pipe.get()
        {
            // So does a full pipe.
            let _ = (&*writer).write(&[0]);
        }
    }

    pub(crate) fn is(&self, other: &Waker) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Sleeps until the deadline or a wake-up.
    pub(crate) fn wait_until(&self, deadline: Instant) {
        if !self.interrupted() {
            let _ = self.0.wake_ups.recv_deadline(deadline);
        }
    }

    /// Sleeps until the deadline or a wake-up, or until the socket has something to read, which gives true.
    pub(crate) fn wait_for_socket(&self, socket: BorrowedFd, deadline: Instant) -> io::Result<bool> {
        let mut reader = self.pipe_reader()?;
        // After a wake-up that came before the sleep, this only looks.
        let is_awake = self.interrupted() || !self.0.wake_ups.is_empty();
        let timeout = if is_awake { Duration::ZERO } else { deadline.saturating_duration_since(Instant::now()) };
        let mut watched = [PollFd::new(&socket, PollFlags::IN), PollFd::new(&reader, PollFlags::IN)];
        // A signal only ends the sleep early.
        let _ = poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        let [is_readable, was_woken] = watched.map(|fd| !fd.revents().is_empty());
        if was_woken {
            let _ = reader.read(&mut [0; 64]);
        }
        let _ = self.0.wake_ups.try_recv();
        Ok(is_readable)
    }

    fn pipe_reader(&self) -> io::Result<&UnixStream> {
        if let Some((_, reader)) = self.0.pipe.get() {
            return Ok(reader);
        }
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        Ok(&self.0.pipe.get_or_init(|| (writer, reader)).1)
    }

    /// Sleeps through wake-ups; only an interrupt cuts it short.
    pub(crate) fn pause(&self, duration: Duration) {
        let deadline = Instant::now() + duration;
        while !self.interrupted() && Instant::now() < deadline {
            self.wait_until(deadline);
        }
    }

    /// Takes the next message, unless the timeout or a wake-up comes first.
    pub(crate) fn receive<T>(&self, messages: &Receiver<T>, timeout: Duration) -> Option<T> {
        select! {
            recv(messages) -> message => message.ok(),
            recv(self.0.wake_ups) -> _ => None,
            default(timeout) => None,
        }
    }
}
