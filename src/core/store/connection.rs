//! A connection that reopens itself.

use std::sync::Arc;
use std::time::Duration;

use redis::{RedisError, RedisResult};

use super::error_code::means_outage;
use super::{Socket, Store};
use crate::core::error::{Error, Result};
use crate::core::runtime::clock;
use crate::core::runtime::diagnostics::Event;

/// One failure is most often mended by the next connection, so it is not reported.
const FAILURES_UNTIL_REPORTED: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// Redis's `timeout` closes a connection that has been idle for a second at the least, by a clock that lags a little.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(800);
/// The fetch thread speaks every second, so a server that drops all its clients always drops one as recent as this.
const RECENTLY_USED: Duration = Duration::from_secs(3);

pub(crate) struct Connection {
    /// Failures are reported under this name. Without one, the caller reports them.
    name: Option<&'static str>,
    store: Arc<Store>,
    longest_timeout: Duration,
    open: Option<(Socket, u64)>,
    failures: u32,
}

impl Connection {
    pub fn new(name: Option<&'static str>, store: &Arc<Store>) -> Self {
        Self { name, store: Arc::clone(store), longest_timeout: Duration::MAX, open: None, failures: 0 }
    }

    /// Caps the app's timeouts, and the pause between reconnects at half of that.
    pub fn with_longest_timeout(mut self, longest_timeout: Duration) -> Self {
        self.longest_timeout = longest_timeout;
        self
    }

    /// False when the next call will open a new connection.
    pub fn is_open(&self) -> bool {
        self.open.as_ref().is_some_and(|(_, master_generation)| *master_generation == self.store.master_generation())
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    /// The next call asks the sentinels where the master is, and every connection of its store follows.
    pub fn relocate(&mut self) {
        self.store.master.doubt();
        self.close();
    }

    pub fn close_if_idle(&mut self, longest: Duration) {
        self.open.take_if(|(socket, _)| socket.idle_for() >= longest);
    }

    /// Any failure closes the connection: a late reply on it would be taken for the next one's.
    pub fn run<T>(&mut self, call: impl FnOnce(&mut Socket) -> RedisResult<T>) -> Result<T> {
        let reusable = self.is_open();
        let opened = self.open.take().filter(|_| reusable).map_or_else(|| self.store.connect(self.longest_timeout), Ok);
        let (mut socket, master_generation) = opened.map_err(|error| self.failed(&error))?;
        match call(&mut socket) {
            Ok(reply) => {
                self.open = Some((socket, master_generation));
                self.leave_outage(true);
                Ok(reply)
            }
            Err(error) if reusable && error.is_connection_dropped() => Err(self.dropped(&error, socket.idle_for())),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// [`Self::run`] for a call that is safe to repeat. A connection that went stale while idle gets a second try.
    pub fn run_repeatable<T>(&mut self, mut call: impl FnMut(&mut Socket) -> RedisResult<T>) -> Result<T> {
        let may_be_stale = self.is_open();
        self.run(&mut call).or_else(|error| if may_be_stale { self.run(&mut call) } else { Err(error) })
    }

    /// How long to pause after a failure.
    pub fn backoff(&self) -> Duration {
        clock::backoff(self.failures, LONGEST_BACKOFF.min(self.longest_timeout / 2))
    }

    fn leave_outage(&mut self, reached_redis: bool) {
        if std::mem::take(&mut self.failures) >= FAILURES_UNTIL_REPORTED
            && let Some(name) = self.name
        {
            self.store.outage.leave(name, reached_redis);
        }
    }

    /// A healthy Redis closes idle connections, if it has a `timeout`. If it is in fact gone, the next try will say so.
    fn dropped(&mut self, error: &RedisError, idle: Duration) -> Error {
        if idle < RECENTLY_USED {
            self.store.master.doubt();
        }
        if idle < SHORTEST_IDLE_TIMEOUT { self.failed(error) } else { Error::Redis(self.store.describe(error)) }
    }

    fn failed(&mut self, error: &RedisError) -> Error {
        let cause = self.store.describe(error);
        self.failures = self.failures.saturating_add(1);
        self.store.diagnostics.redis_errors.add(1);
        match self.name {
            Some(name) if self.failures >= FAILURES_UNTIL_REPORTED && means_outage(error) => {
                self.store.outage.join(name, &cause);
            }
            Some(name) if self.failures == FAILURES_UNTIL_REPORTED => {
                self.store.diagnostics.report(Event::Error(format!("Redis refuses the {name} thread: {cause}")));
            }
            _ => {}
        }
        Error::Redis(cause)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.leave_outage(false);
    }
}
