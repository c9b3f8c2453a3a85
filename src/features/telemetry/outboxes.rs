//! What this process last saw of the outbox of each database that it sweeps.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::exposition::{OVERFLOW, Page, label};

const MOST_LABELS: usize = 200;

/// By a database's key, its name, its rows and the oldest's age in seconds.
#[derive(Default)]
pub(crate) struct Outboxes(Mutex<BTreeMap<String, (String, u64, f64)>>);

impl Outboxes {
    /// Without `rows`, another process measures that database.
    pub fn note(&self, name: &str, key: &str, rows: Option<u64>, oldest_age: f64) {
        let mut seen = self.0.lock();
        match rows {
            Some(rows) => seen.insert(key.to_owned(), (label(name).to_owned(), rows, oldest_age.max(0.0))),
            None => seen.remove(key),
        };
    }

    pub fn write(&self, page: &mut Page) {
        // Databases that an app connects to by URL all have one name.
        let mut named = BTreeMap::<String, (f64, f64)>::new();
        for (name, rows, age) in self.0.lock().values() {
            let name = if named.len() < MOST_LABELS || named.contains_key(name) { name } else { OVERFLOW };
            let (total, oldest) = named.entry(name.to_owned()).or_default();
            (*total, *oldest) = (*total + *rows as f64, oldest.max(*age));
        }
        let rows = named.iter().map(|(name, (rows, _))| ([("database", name.as_str())], *rows));
        page.peaks("oxide_outbox_rows", "Rows in the outbox", rows);
        let ages = named.iter().map(|(name, (_, age))| ([("database", name.as_str())], *age));
        page.peaks("oxide_outbox_oldest_age_seconds", "Age of the oldest row in the outbox", ages);
    }
}
