//! Redis: settings, connections, key names and outages.

mod connection;
pub(crate) mod dead_set;
mod election;
pub(crate) mod error_code;
pub(crate) mod history;
pub(crate) mod keys;
mod master;
mod outage;
pub(crate) mod paused;
mod pool;
mod resolver;
mod script;
mod sentinels;
mod settings;
mod socket;
mod stream;
mod tls;

/// Each Lua script, under its folder's name, and each key's name. `src/build/` writes this.
#[allow(missing_docs, reason = "each script's own file says what it does")]
pub mod scripts {
    include!(concat!(env!("OUT_DIR"), "/scripts.rs"));
}

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{RedisError, RedisResult};

pub(crate) use crate::args;
pub(crate) use connection::Connection;
pub(crate) use election::Election;
use master::Master;
use outage::Outage;
pub use pool::{Pool, allow_threads, forbid_threads};
use resolver::Resolver;
pub use script::{Argument, Script};
pub use settings::RedisSettings;
pub(crate) use socket::Socket;
pub(crate) use tls::install_tls_provider;

use crate::core::runtime::diagnostics::Diagnostics;

/// What every connection of this process to one Redis shares.
pub(crate) struct Store {
    settings: Mutex<Arc<RedisSettings>>,
    /// Of use only under Sentinel.
    master: Master,
    resolver: Arc<Resolver>,
    /// The fetch thread's word that it polls for lack of client tracking, and has been idle for a while.
    pub saves_commands: AtomicBool,
    pub outage: Outage,
    pub diagnostics: Arc<Diagnostics>,
}

impl Store {
    pub fn new(settings: RedisSettings, diagnostics: &Arc<Diagnostics>) -> Arc<Self> {
        let resolver = Arc::default();
        Arc::new(Self {
            settings: Mutex::new(Arc::new(settings)),
            master: Master::new(&resolver, diagnostics),
            resolver,
            saves_commands: AtomicBool::new(false),
            outage: Outage::new(diagnostics),
            diagnostics: Arc::clone(diagnostics),
        })
    }

    /// Later connections use these settings; this is how a rotated password arrives.
    pub fn update(&self, settings: RedisSettings) {
        *self.settings.lock() = Arc::new(settings);
    }

    /// Reports a sentinel that fails before a failover needs it, and a failover that has not been followed yet.
    pub fn check_sentinels(&self, longest_timeout: Duration) {
        let settings = self.settings();
        if !settings.sentinels.is_empty() {
            self.master.check_sentinels(&settings, settings.timeouts(longest_timeout));
        }
    }

    /// Rises each time that this process moves to another master.
    pub fn master_generation(&self) -> u64 {
        self.master.generation()
    }

    pub fn read_timeout(&self) -> Duration {
        self.settings().timeouts(Duration::MAX).read
    }

    /// No timeout of the socket is longer than `longest_timeout`. Returns the master generation that it belongs to.
    fn connect(&self, longest_timeout: Duration) -> RedisResult<(Socket, u64)> {
        let settings = self.settings();
        let timeouts = settings.timeouts(longest_timeout);
        if settings.sentinels.is_empty() {
            Ok((Socket::open(&settings.master, timeouts, &self.resolver)?, self.master_generation()))
        } else {
            self.master.connect(&settings, timeouts)
        }
    }

    /// The error with the server's address, and without any password.
    fn describe(&self, error: &RedisError) -> String {
        let settings = self.settings();
        let address = match self.master.last_tried() {
            _ if settings.sentinels.is_empty() => settings.master.to_string(),
            Some((host, port)) => format!("master {} at {host}:{port}", settings.master.host),
            None => format!("master {}", settings.master.host),
        };
        format!("{address}: {}", settings.redact(error.to_string()))
    }

    fn settings(&self) -> Arc<RedisSettings> {
        Arc::clone(&self.settings.lock())
    }
}
