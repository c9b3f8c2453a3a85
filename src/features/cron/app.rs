//! What workers register about the app, for a monitor, which cannot see it: its time zone and its classes' options.

use std::collections::BTreeMap;

use redis::RedisResult;

use super::keys;
use crate::core::store::Socket;

const ZONE_FIELD: &str = "zone";
/// `register.lua` knows these two prefixes as well.
const CLASS_FIELD: &str = "class:";
pub(super) const MONITOR_FILE: &str = "monitor:";

#[derive(Default)]
pub(super) struct App {
    /// `None` until a worker has registered one. The inner `None` is a system zone that has no name.
    pub zone: Option<Option<String>>,
    /// By class name, as JSON that only Ruby reads.
    pub classes: BTreeMap<String, String>,
}

impl App {
    /// As the fields of its hash in Redis.
    pub fn fields(&self) -> BTreeMap<String, &str> {
        let zone = self.zone.as_ref().map(|zone| (ZONE_FIELD.to_owned(), zone.as_deref().unwrap_or_default()));
        self.classes.iter().map(|(name, json)| (format!("{CLASS_FIELD}{name}"), json.as_str())).chain(zone).collect()
    }

    /// What Redis no longer has is kept: it may have been emptied while no worker runs.
    pub fn refresh(&mut self, redis: &mut Socket, classes: &[&str]) -> RedisResult<()> {
        let fields: Vec<_> = classes.iter().map(|name| format!("{CLASS_FIELD}{name}")).collect();
        let found: Vec<Option<String>> =
            redis::cmd("HMGET").arg(keys::CRON_APP).arg(ZONE_FIELD).arg(fields).query(redis)?;
        let mut found = found.into_iter();
        let zone = found.next().flatten().map(|name| Some(name).filter(|name| !name.is_empty()));
        self.zone = zone.or(self.zone.take());
        self.classes.extend(classes.iter().zip(found).filter_map(|(name, json)| Some(((*name).to_owned(), json?))));
        Ok(())
    }
}
