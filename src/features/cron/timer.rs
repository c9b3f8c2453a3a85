//! One entry, and how far this process has got with it.

use super::CronEntry;
use super::line::Line;
use super::status::Timing;
use crate::core::error::{Error, Result};

pub(super) struct EntryTimer {
    pub entry: CronEntry,
    pub line: Line,
    /// A [`Timing`] as JSON, which processes compare as text.
    pub timing: String,
    /// Its record in Redis, if it was added at run time.
    pub added: Option<String>,
    /// A monitor neither registers nor fires an entry whose time zone it cannot know.
    pub left_to_workers: bool,
    /// Every occurrence up to here has been claimed or skipped, by someone.
    pub last: i64,
    pub next: Option<i64>,
}

impl EntryTimer {
    pub fn new(entry: CronEntry, default_zone: Option<&str>) -> Result<Self> {
        let line = Line::parse(&entry.cron, default_zone).map_err(Error::Setting)?;
        let timing =
            Timing { cron: entry.cron.clone(), zone: line.zone_name().map(Into::into), enabled: entry.enabled };
        let timing = serde_json::to_string(&timing).map_err(std::io::Error::from)?;
        Ok(Self { entry, line, timing, added: None, left_to_workers: false, last: 0, next: None })
    }

    /// Takes the workers' zone, unless the entry has its own. `None` is a system zone without a name, which is taken
    /// to be this host's only if that has no name either.
    pub fn follow(&mut self, zone: Option<&str>) {
        if self.line.has_own_zone() || self.added.is_some() {
            return;
        }
        match Self::new(self.entry.clone(), zone).ok().filter(|moved| moved.line.zone_name() == zone) {
            Some(moved) => *self = Self { last: self.last, ..moved },
            None => (self.left_to_workers, self.next) = (true, None),
        }
    }

    /// Whether this process registers it as part of its file.
    pub fn is_in_file(&self) -> bool {
        self.added.is_none() && !self.left_to_workers
    }

    pub fn advance(&mut self, last: i64) {
        self.last = last;
        self.next = self.line.next_after(last).filter(|_| self.entry.enabled && !self.left_to_workers);
    }

    /// The occurrences to claim. A poller that was merely late misses none.
    pub fn due(&self, now: i64, awake_since: Option<i64>) -> Vec<i64> {
        if self.next.is_none_or(|next| next > now) {
            return Vec::new();
        }
        let missed_until = awake_since.unwrap_or(now).max(self.last);
        self.line.latest(self.last, missed_until).into_iter().chain(self.line.between(missed_until, now)).collect()
    }
}
