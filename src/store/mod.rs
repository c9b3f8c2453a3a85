//! Redis: settings, connections, key names and outages.

pub(crate) mod census;
mod connection;
pub(crate) mod dead_set;
mod election;
pub(crate) mod history;
pub(crate) mod keys;
mod outage;
pub(crate) mod paused;
mod pool;
mod script;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::RedisResult;

pub(crate) use connection::Connection;
pub(crate) use election::Election;
use outage::Outage;
pub use pool::Pool;
pub(crate) use script::{Script, script};
use settings::Address;
pub use settings::RedisSettings;

use crate::runtime::diagnostics::Diagnostics;

/// What every connection of this process to one Redis shares.
pub(crate) struct Store {
    settings: Mutex<RedisSettings>,
    /// The master that the sentinels last named.
    master: Mutex<Option<Address>>,
    /// Rises when the master moves, which retires every connection.
    master_generation: AtomicU64,
    pub outage: Outage,
    pub diagnostics: Arc<Diagnostics>,
}

impl Store {
    pub fn new(settings: RedisSettings, diagnostics: &Arc<Diagnostics>) -> Arc<Self> {
        Arc::new(Self {
            settings: Mutex::new(settings),
            master: Mutex::default(),
            master_generation: AtomicU64::new(0),
            outage: Outage::new(diagnostics),
            diagnostics: Arc::clone(diagnostics),
        })
    }

    /// Later connections use these settings; this is how a rotated password arrives.
    pub fn update(&self, settings: RedisSettings) {
        *self.settings.lock() = settings;
    }

    /// Asks the sentinels for the master. A demoted one accepts writes for a while, so errors alone do not tell.
    pub fn follow_master(&self, longest_timeout: Duration) -> RedisResult<Option<Address>> {
        let settings = self.settings.lock().clone();
        let Some((sentinel, address)) = settings.locate_master(longest_timeout)? else { return Ok(None) };
        self.settings.lock().prefer_sentinel(sentinel);
        if self.master.lock().replace(address.clone()).is_some_and(|known| known != address) {
            self.master_generation.fetch_add(1, Ordering::Relaxed);
        }
        Ok(Some(address))
    }

    pub fn master_generation(&self) -> u64 {
        self.master_generation.load(Ordering::Relaxed)
    }

    /// No timeout of the connection is longer than `longest_timeout`. Returns the master_generation that it belongs to.
    pub fn connect(&self, longest_timeout: Duration) -> RedisResult<(redis::Connection, u64)> {
        // A master that still answers is of use while every sentinel is down.
        let master =
            self.follow_master(longest_timeout).or_else(|error| self.master.lock().clone().map(Some).ok_or(error))?;
        let master_generation = self.master_generation();
        let settings = self.settings.lock().clone();
        Ok((settings.connect(master, longest_timeout)?, master_generation))
    }

    pub fn read_timeout(&self) -> Duration {
        self.settings.lock().read_timeout()
    }
}
