//! Reports an outage once, however many connections notice it, and reports its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::core::runtime::diagnostics::{Diagnostics, Event};

pub(crate) struct Outage {
    /// The connections that are cut off, each with its cause and the start of the outage.
    cut_off: Mutex<BTreeMap<&'static str, (String, Instant)>>,
    diagnostics: Arc<Diagnostics>,
}

impl Outage {
    pub(super) fn new(diagnostics: &Arc<Diagnostics>) -> Self {
        Self { cut_off: Mutex::default(), diagnostics: Arc::clone(diagnostics) }
    }

    pub(super) fn join(&self, connection: &'static str, cause: &str) {
        let mut cut_off = self.cut_off.lock();
        let began = cut_off.values().next().map(|(_, began)| *began);
        if began.is_none() {
            self.diagnostics.report(Event::Error(format!("Redis is unavailable: {cause}")));
        }
        cut_off.insert(connection, (cause.to_owned(), began.unwrap_or_else(Instant::now)));
    }

    /// A connection that closes without having reached Redis does not end the outage in the log.
    pub(super) fn leave(&self, connection: &'static str, reached_redis: bool) {
        let mut cut_off = self.cut_off.lock();
        if let Some((_, began)) = cut_off.remove(connection)
            && cut_off.is_empty()
            && reached_redis
        {
            self.diagnostics.report(Event::Warn(format!("Redis is back after {:.1} s", began.elapsed().as_secs_f64())));
        }
    }

    /// Why Redis cannot be reached, while that lasts.
    pub fn cause(&self) -> Option<String> {
        self.cut_off.lock().values().next().map(|(cause, _)| cause.clone())
    }
}
