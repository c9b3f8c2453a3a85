//! Redis: settings, connections, key names and outages.

pub(crate) mod census;
pub(crate) mod history;
pub(crate) mod keys;
mod link;
mod outage;
mod pool;
mod seat;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Connection, RedisResult};

pub(crate) use link::Link;
use outage::Outage;
pub use pool::Pool;
pub(crate) use seat::Seat;
use settings::Address;
pub use settings::RedisSettings;

use crate::vitals::Vitals;

/// A script that also runs on a full Redis, which could otherwise never drain.
macro_rules! script {
    ($($file:literal),+) => {
        std::sync::LazyLock::new(|| redis::Script::new(concat!(
            "#!lua flags=allow-oom\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/clock.lua")),
            $(include_str!($file)),+
        )))
    };
}
pub(crate) use script;
pub(crate) type Script = std::sync::LazyLock<redis::Script>;

/// What every connection of this process to one Redis shares.
pub(crate) struct Store {
    settings: Mutex<RedisSettings>,
    /// The master that the sentinels last named.
    master: Mutex<Option<Address>>,
    /// Rises when the master moves, which retires every connection.
    era: AtomicU64,
    pub outage: Outage,
    pub vitals: Arc<Vitals>,
}

impl Store {
    pub fn new(settings: RedisSettings, vitals: &Arc<Vitals>) -> Arc<Self> {
        Arc::new(Self {
            settings: Mutex::new(settings),
            master: Mutex::default(),
            era: AtomicU64::new(0),
            outage: Outage::new(vitals),
            vitals: Arc::clone(vitals),
        })
    }

    /// Later connections use these settings; this is how a rotated password arrives.
    pub fn update(&self, settings: RedisSettings) {
        *self.settings.lock() = settings;
    }

    /// Asks the sentinels for the master. A demoted one accepts writes for a while, so errors alone do not tell.
    pub fn follow_master(&self, patience: Duration) -> RedisResult<Option<Address>> {
        let settings = self.settings.lock().clone();
        let Some((sentinel, address)) = settings.locate_master(patience)? else { return Ok(None) };
        self.settings.lock().prefer_sentinel(sentinel);
        if self.master.lock().replace(address.clone()).is_some_and(|known| known != address) {
            self.era.fetch_add(1, Ordering::Relaxed);
        }
        Ok(Some(address))
    }

    pub fn era(&self) -> u64 {
        self.era.load(Ordering::Relaxed)
    }

    /// No timeout of the connection is longer than `patience`. Returns the era that it belongs to.
    pub fn connect(&self, patience: Duration) -> RedisResult<(Connection, u64)> {
        // A master that still answers is of use while every sentinel is down.
        let master = self.follow_master(patience).or_else(|error| self.master.lock().clone().map(Some).ok_or(error))?;
        let era = self.era();
        let settings = self.settings.lock().clone();
        Ok((settings.connect(master, patience)?, era))
    }

    pub fn read_timeout(&self) -> Duration {
        self.settings.lock().read_timeout()
    }
}
