//! What a supervisor and a worker say to each other: lines of JSON over a socket pair.
//!
//! Nothing here derives `Debug`, since a registration holds Redis's password.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use crate::features::telemetry::endpoint::server::is_transient;
use crate::features::telemetry::exposition::Family;

/// Several times the metrics of a worker whose label sets are all full.
const LONGEST_MESSAGE: usize = 128 << 20;
const ROOM_FOR_A_SOCKET: usize = rustix::cmsg_space!(ScmRights(1));

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// It serves metrics at this address.
    Listening(String),
    Scrape,
    /// Start no more jobs. Unlike TSTP, this needs neither the GVL nor Sidekiq's signal handler.
    Quiet,
    /// Finish your jobs, interrupt none, and exit. If a socket comes with it, leave a template that has that socket.
    Retire,
    /// For a template: fork the worker with this index, whose socket comes with it.
    Fork(usize),
}

/// From a worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Status(WorkerStatus),
    Registration(WorkerIdentity),
    /// Its startup hooks have run and it has reached Redis. No job has started yet.
    Booted,
    Metrics(Metrics),
    /// An operator has told it to exit once its jobs have ended, and perhaps all the others too.
    Drain {
        all: bool,
    },
    /// It was told to retire, its jobs have ended, and it shuts down by itself.
    Retired,
    /// It has shut down in good order. Whatever it could not return is left to its lease.
    Stopped,
}

/// Sent when it changes, and every second.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct WorkerStatus {
    pub not_live: Option<String>,
    pub not_ready: Option<String>,
    pub is_quiet: bool,
    pub is_idle: bool,
    /// It would make a good template.
    pub is_warm: bool,
    /// Why it must be stopped and replaced, if it must.
    pub broken: Option<String>,
    /// Set from the time that it has passed `max_memory`.
    pub bloat: Option<Bloat>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Bloat {
    /// Its size and the limit, in words.
    pub size: String,
    /// The classes that grew it most, in words. A job counts once it has ended.
    pub classes: Option<String>,
}

/// What it takes to recover the worker's jobs. A worker's startup hooks may change its Redis, so only it knows.
#[derive(Serialize, Deserialize)]
pub(super) struct WorkerIdentity {
    pub identity: String,
    /// `RedisSettings`, as JSON.
    pub redis: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metrics {
    pub own: Vec<Family>,
    /// In Prometheus's text format, which the supervisor only passes on. Empty unless the worker is the elected sampler.
    pub fleet: String,
}

/// The supervisor's end, which never blocks, and the other process's.
pub(super) fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true).map(|()| (ours, theirs))
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&line(message)?)
}

/// An instruction is a few bytes, so it is sent whole or not at all.
pub(super) fn send_with_socket(socket: &UnixStream, message: &Instruction, passed: &UnixStream) -> io::Result<()> {
    let (passed, mut room) = ([passed.as_fd()], [MaybeUninit::uninit(); ROOM_FOR_A_SOCKET]);
    let mut extra = SendAncillaryBuffer::new(&mut room);
    extra.push(SendAncillaryMessage::ScmRights(&passed));
    sendmsg(socket, &[IoSlice::new(&line(message)?)], &mut extra, SendFlags::empty())?;
    Ok(())
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Puts messages together from a socket's bytes.
#[derive(Default)]
pub(super) struct ChannelReader {
    partial: Vec<u8>,
    passed: Option<OwnedFd>,
}

impl ChannelReader {
    /// Reads once, and returns the messages that are now whole. It is an error if the other end has closed.
    pub fn receive<T: DeserializeOwned>(&mut self, socket: &UnixStream) -> io::Result<Vec<T>> {
        let (mut buffer, mut room) = ([0; 32 << 10], [MaybeUninit::uninit(); ROOM_FOR_A_SOCKET]);
        let mut extra = RecvAncillaryBuffer::new(&mut room);
        let count = recvmsg(socket, &mut [IoSliceMut::new(&mut buffer)], &mut extra, RecvFlags::empty())?.bytes;
        if let Some(RecvAncillaryMessage::ScmRights(mut passed)) = extra.drain().next() {
            self.passed = passed.next().filter(|passed| fcntl_setfd(passed, FdFlags::CLOEXEC).is_ok());
        }
        if count == 0 || self.partial.len() > LONGEST_MESSAGE {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut messages = Vec::new();
        for piece in buffer[..count].split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                messages.push(serde_json::from_slice(&std::mem::take(&mut self.partial))?);
            }
        }
        Ok(messages)
    }

    /// The one that came with the last message.
    pub fn take_socket(&mut self) -> Option<UnixStream> {
        self.passed.take().map(UnixStream::from)
    }
}
