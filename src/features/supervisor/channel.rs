//! What a supervisor and a worker say to each other: lines of JSON over a socket pair.
//!
//! Nothing here derives `Debug`, since a registration holds Redis's password.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use crate::features::telemetry::endpoint::server::is_transient;
use crate::features::telemetry::exposition::Family;

/// Several times the metrics of a worker whose label sets are all full.
const LONGEST_MESSAGE: usize = 128 << 20;

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// It serves metrics at this address.
    Listening(String),
    Scrape,
    /// Start no more jobs. Unlike TSTP, this needs neither the GVL nor Sidekiq's signal handler.
    Quiet,
}

/// From a worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Status(WorkerStatus),
    Registration(WorkerIdentity),
    /// Its startup hooks have run and it has reached Redis. No job has started yet.
    Booted,
    Metrics(Metrics),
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

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// Puts messages together from a socket's bytes.
#[derive(Default)]
pub(super) struct ChannelReader {
    partial: Vec<u8>,
}

impl ChannelReader {
    /// Reads once, and returns the messages that are now whole. It is an error if the other end has closed.
    pub fn receive<T: DeserializeOwned>(&mut self, mut socket: &UnixStream) -> io::Result<Vec<T>> {
        let mut buffer = [0; 32 << 10];
        let count = socket.read(&mut buffer)?;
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
}
