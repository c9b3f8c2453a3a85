//! Under Sentinel, which server this process takes for the master, and when it moves to another.
//!
//! After a planned failover the old master goes on accepting writes for about ten seconds, and then discards them.
//! Sidekiq's clients stay on it until it drops their connections. A worker that moved sooner would never see the jobs
//! that they push meanwhile, so we move when they do: when a connection breaks, or the server is no longer a master.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use redis::{ErrorKind, RedisResult, Value};

use super::Socket;
use super::resolver::Resolver;
use super::sentinels::Sentinels;
use super::settings::{RedisAddress, RedisServer, RedisSettings, Timeouts};
use crate::core::runtime::diagnostics::{Diagnostics, Event};

pub(super) struct Master {
    current: Mutex<Current>,
    /// Rises when the master moves, which retires every connection. It changes under the lock above.
    generation: AtomicU64,
    sentinels: Sentinels,
    resolver: Arc<Resolver>,
    diagnostics: Arc<Diagnostics>,
}

#[derive(Default)]
struct Current {
    address: Option<RedisAddress>,
    /// Where the last connection went, or tried to.
    tried: Option<RedisAddress>,
    /// The next connection asks the sentinels first.
    in_doubt: bool,
    /// Another master that the sentinels have named, once that has been reported.
    successor: Option<RedisAddress>,
}

impl Master {
    pub fn new(resolver: &Arc<Resolver>, diagnostics: &Arc<Diagnostics>) -> Self {
        Self {
            current: Mutex::default(),
            generation: AtomicU64::new(0),
            sentinels: Sentinels::new(resolver, diagnostics),
            resolver: Arc::clone(resolver),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    pub fn last_tried(&self) -> Option<RedisAddress> {
        self.current.lock().tried.clone()
    }

    pub fn doubt(&self) {
        self.current.lock().in_doubt = true;
    }

    /// Returns the generation that the socket belongs to.
    pub fn connect(&self, settings: &RedisSettings, timeouts: Timeouts) -> RedisResult<(Socket, u64)> {
        let (known, in_doubt, generation) = {
            let current = self.current.lock();
            (current.address.clone(), current.in_doubt, self.generation())
        };
        let mut failure = None;
        if let Some(known) = known.as_ref().filter(|_| !in_doubt) {
            match self.open(settings, known, timeouts) {
                Ok(socket) => return Ok((socket, generation)),
                Err(error) => failure = Some(error),
            }
            self.doubt();
        }

        // A master that still answers is of use while every sentinel is down.
        let named = self.sentinels.locate_master(settings, timeouts).or_else(|error| known.clone().ok_or(error))?;
        if let Some(failure) = failure.filter(|_| known.as_ref() == Some(&named)) {
            return Err(failure);
        }
        let socket = self.open(settings, &named, timeouts)?;
        match self.adopt(named, generation) {
            Some(generation) => Ok((socket, generation)),
            None => self.connect(settings, timeouts),
        }
    }

    /// Reports a sentinel that fails, or a failover that this process has not followed yet.
    pub fn check_sentinels(&self, settings: &RedisSettings, timeouts: Timeouts) {
        // Each sentinel's failure has been reported.
        let Ok(named) = self.sentinels.locate_master(settings, timeouts) else { return };
        let mut current = self.current.lock();
        let Some((host, port)) = current.address.clone().filter(|address| *address != named) else { return };
        if current.successor.replace(named.clone()).as_ref() != Some(&named) {
            self.diagnostics.report(Event::Warn(format!(
                "The sentinels name {}:{} as the master. Like Sidekiq's own connections, this process stays with \
                 {host}:{port} until that is demoted or drops it",
                named.0, named.1
            )));
        }
    }

    fn open(&self, settings: &RedisSettings, address: &RedisAddress, timeouts: Timeouts) -> RedisResult<Socket> {
        self.current.lock().tried = Some(address.clone());
        open_master(&settings.master.at(address.clone()), timeouts, &self.resolver)
    }

    /// `None` if another thread has moved elsewhere since `asked_in`, on word that may be newer.
    fn adopt(&self, named: RedisAddress, asked_in: u64) -> Option<u64> {
        let mut current = self.current.lock();
        if let Some((host, port)) = current.address.as_ref().filter(|address| **address != named) {
            if self.generation() != asked_in {
                return None;
            }
            self.generation.fetch_add(1, Ordering::Relaxed);
            let message = format!("The Redis master has moved from {host}:{port} to {}:{}", named.0, named.1);
            self.diagnostics.report(Event::Warn(message));
        }
        *current = Current { tried: Some(named.clone()), address: Some(named), in_doubt: false, successor: None };
        Some(self.generation())
    }
}

fn open_master(server: &RedisServer, timeouts: Timeouts, resolver: &Resolver) -> RedisResult<Socket> {
    let mut socket = Socket::open(server, timeouts, resolver)?;
    let role: Vec<Value> = redis::cmd("ROLE").query(&mut socket)?;
    match role.first() {
        Some(Value::BulkString(role)) if role == b"master" => Ok(socket),
        _ => Err((ErrorKind::Io, "The server is not a master", server.to_string()).into()),
    }
}
