//! Reports an outage once, however many connections notice it, and reports its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::vitals::{Event, Vitals};

pub(crate) struct Outage {
    /// The links that are cut off, each with its cause and the start of the outage.
    cut_off: Mutex<BTreeMap<&'static str, (String, Instant)>>,
    vitals: Arc<Vitals>,
}

impl Outage {
    pub(super) fn new(vitals: &Arc<Vitals>) -> Self {
        Self { cut_off: Mutex::default(), vitals: Arc::clone(vitals) }
    }

    pub(super) fn join(&self, link: &'static str, cause: &str) {
        let mut cut_off = self.cut_off.lock();
        let began = cut_off.values().next().map(|(_, began)| *began);
        if began.is_none() {
            self.vitals.report(Event::Error(format!("Redis is unavailable: {cause}")));
        }
        cut_off.insert(link, (cause.to_owned(), began.unwrap_or_else(Instant::now)));
    }

    /// A link that closes without having reached Redis does not end the outage in the log.
    pub(super) fn leave(&self, link: &'static str, reached_redis: bool) {
        let mut cut_off = self.cut_off.lock();
        if let Some((_, began)) = cut_off.remove(link)
            && cut_off.is_empty()
            && reached_redis
        {
            self.vitals.report(Event::Warn(format!("Redis is back after {:.1} s", began.elapsed().as_secs_f64())));
        }
    }

    /// Why Redis cannot be reached, while that lasts.
    pub fn cause(&self) -> Option<String> {
        self.cut_off.lock().values().next().map(|(cause, _)| cause.clone())
    }
}
