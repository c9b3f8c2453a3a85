//! A connection that reopens itself.

use std::sync::Arc;
use std::time::Duration;

use redis::{ErrorKind, RedisError, RedisResult};

use super::Store;
use crate::runtime::clock;
use crate::runtime::diagnostics::Event;
use crate::{Error, Result};

/// One failure is a closed idle connection as often as not, so it is only counted.
const FAILURES_UNTIL_REPORTED: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    /// Failures are reported under this name. Without one, the caller reports them.
    name: Option<&'static str>,
    store: Arc<Store>,
    longest_timeout: Duration,
    open: Option<(redis::Connection, u64)>,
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

    /// Any failure closes the connection: a late reply on it would be taken for the next one's.
    pub fn run<T>(&mut self, call: impl FnOnce(&mut redis::Connection) -> RedisResult<T>) -> Result<T> {
        let reusable = self.is_open();
        let opened = self.open.take().filter(|_| reusable).map_or_else(|| self.store.connect(self.longest_timeout), Ok);
        match opened.and_then(|mut open| Ok((call(&mut open.0)?, open))) {
            Ok((reply, open)) => {
                self.open = Some(open);
                self.leave_outage(true);
                Ok(reply)
            }
            Err(error) => Err(self.failed(&error)),
        }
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

    fn failed(&mut self, error: &RedisError) -> Error {
        let cause = self.store.settings.lock().redact(error.to_string());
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

/// Whether every connection would fail alike, as opposed to one command being refused.
fn means_outage(error: &RedisError) -> bool {
    const CODES: [&str; 8] =
        ["READONLY", "LOADING", "MASTERDOWN", "NOREPLICAS", "MISCONF", "BUSY", "NOAUTH", "WRONGPASS"];
    let text = error.to_string().to_uppercase();
    error.is_io_error()
        || matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::Parse)
        // A pipeline's error carries its commands' codes in its text only.
        || CODES.iter().any(|code| error.code() == Some(code) || text.contains(code))
}
