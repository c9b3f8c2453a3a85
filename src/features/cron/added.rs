//! Entries that the app adds at run time. Redis keeps their definitions, and every poller runs them beside its own.

use std::collections::{BTreeMap, HashSet};

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use super::CronEntry;
use super::keys;
use super::liveness::{FILE_LIFE, Liveness};
use super::status::Stored;
use super::timer::EntryTimer;
use crate::core::error::{Error, Result};
use crate::core::store::{Pool, Socket, args, scripts};

/// Stands for the version of the file in an added entry. `entries.lua` has it too.
pub(super) const ADDED_FILE: &str = "added";
const MOST_ENTRIES: usize = 1000;
/// In bytes of [`Definition::fields`].
const LARGEST_ENTRY: usize = 4096;

/// An entry as the app gave it.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    entry: CronEntry,
    /// For a line without one. It is fixed when the entry is added, so that all pollers agree.
    zone: Option<String>,
    /// A monitor cannot find a class's queue, so it runs only the entries that name one.
    names_queue: bool,
    /// JSON that only Ruby reads.
    fields: String,
}

#[derive(Serialize, Deserialize)]
struct AddedRecord {
    #[serde(flatten)]
    definition: Definition,
    timing: String,
}

/// Adds or replaces an entry, and returns whether that changed anything. `class` is what a monitor needs to know of it.
pub fn add(pool: &Pool, definition: Definition, class: Option<&str>) -> Result<bool> {
    let EntryTimer { entry, timing, .. } = EntryTimer::new(definition.entry.clone(), definition.zone.as_deref())?;
    if definition.fields.len() > LARGEST_ENTRY {
        return Err(Error::Setting(format!("it has more than {LARGEST_ENTRY} bytes as JSON")));
    }
    let record = serde_json::to_string(&AddedRecord { definition, timing }).map_err(std::io::Error::from)?;
    let outcome: String = pool.run(|redis| {
        let arguments = args! {
            now: Liveness::read(redis)?.now, name: &entry.name, record: &record, file_life: FILE_LIFE,
            most_entries: MOST_ENTRIES, class_options: class,
        };
        scripts::cron::ADD.invoke(redis, &arguments)
    })?;
    match outcome.as_str() {
        "taken" => Err(Error::Setting("the workers' own schedule has an entry of that name".into())),
        "full" => Err(Error::Setting(format!("{MOST_ENTRIES} entries have been added, which is the most"))),
        outcome => Ok(outcome == "changed"),
    }
}

/// False if no such entry was added.
pub fn remove(pool: &Pool, name: &str) -> Result<bool> {
    pool.run(|redis| scripts::cron::REMOVE.invoke(redis, &args! { name }))
}

/// Each entry's name and fields.
pub fn list(pool: &Pool) -> Result<Vec<(String, String)>> {
    Ok(pool.run(records)?.into_iter().filter_map(|(name, record)| Some((name, fields(&record)?))).collect())
}

pub(super) fn fields(record: &str) -> Option<String> {
    serde_json::from_str::<AddedRecord>(record).ok().map(|record| record.definition.fields)
}

fn records(redis: &mut Socket) -> RedisResult<BTreeMap<String, String>> {
    redis::cmd("HGETALL").arg(keys::CRON_ADDED).query(redis)
}

/// Keeps a poller's timers in step with the added entries.
#[derive(Default)]
pub(super) struct AddedEntries {
    /// Redis's mark of the last change that the timers show. There is none while no entry is added.
    revision: Option<String>,
    warnings: HashSet<String>,
}

impl AddedEntries {
    /// Leaves the timers as they were if Redis fails. Returns the warnings that are new.
    pub fn follow(
        &mut self,
        redis: &mut Socket,
        revision: Option<String>,
        timers: &mut Vec<EntryTimer>,
        monitor: bool,
        now: i64,
    ) -> RedisResult<Vec<String>> {
        if revision == self.revision {
            return Ok(Vec::new());
        }
        let records = records(redis)?;
        let is_kept =
            |timer: &EntryTimer| timer.added.is_none() || timer.added.as_ref() == records.get(&timer.entry.name);
        let kept: BTreeMap<_, _> =
            timers.iter().filter(|timer| is_kept(timer)).map(|it| (&it.entry.name, it)).collect();
        let (mut fresh, mut warnings) = (Vec::new(), HashSet::new());
        for (name, record) in &records {
            let timer = match kept.get(name) {
                Some(kept) if kept.added.is_some() => continue,
                Some(_) => Err(Error::Setting("this process's own schedule has an entry of that name".into())),
                None => timer_for(record, monitor),
            };
            match timer {
                Ok(timer) => fresh.push(timer),
                Err(cause) => drop(warnings.insert(format!("The added cron entry {name:?} is left out: {cause}"))),
            }
        }
        resume(redis, &mut fresh, now)?;

        timers.retain(is_kept);
        timers.append(&mut fresh);
        let new_warnings = warnings.difference(&self.warnings).cloned().collect();
        *self = Self { revision, warnings };
        Ok(new_warnings)
    }
}

fn timer_for(json: &str, monitor: bool) -> Result<EntryTimer> {
    let AddedRecord { definition, timing } = serde_json::from_str(json).map_err(std::io::Error::from)?;
    if monitor && !definition.names_queue {
        return Err(Error::Setting("the monitor cannot see the app's classes, so the entry needs a queue".into()));
    }
    Ok(EntryTimer {
        timing,
        added: Some(json.to_owned()),
        ..EntryTimer::new(definition.entry, definition.zone.as_deref())?
    })
}

/// Starts each timer where the fleet has got to. That is kept ahead of the clock for an entry that is disabled.
fn resume(redis: &mut Socket, timers: &mut [EntryTimer], now: i64) -> RedisResult<()> {
    if timers.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = timers.iter().map(|timer| &timer.entry.name).collect();
    let entries: Vec<Option<String>> = redis::cmd("HMGET").arg(keys::CRON_ENTRIES).arg(names).query(redis)?;
    for (timer, entry) in timers.iter_mut().zip(entries) {
        let entry = entry.and_then(|json| serde_json::from_str::<Stored>(&json).ok());
        timer.advance(entry.map_or(now, |entry| entry.last.min(now)));
    }
    Ok(())
}
