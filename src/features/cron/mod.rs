//! Cron: each occurrence is claimed in Redis, taken through the client by Ruby, and then pushed and closed in one step.
//!
//! A Ruby thread drives the poller, so a process whose Ruby is stalled claims nothing. Every poller goes by Redis's
//! clock, so the fleet has one time whatever its hosts' clocks say.

pub mod added;
mod app;
pub mod control;
mod interval;
pub(crate) mod keys;
mod line;
mod liveness;
mod pattern;
mod poller;
pub(crate) mod status;
mod syntax;
mod timer;
mod unrecorded;
mod zone;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::core::error::{Error, Result};
use crate::core::push::Write;
use crate::core::runtime::{Waker, clock};
use crate::core::store::{Connection, Store};
use crate::features::telemetry::readings::Readings;
use line::Line;
use poller::Poller;
pub use zone::default_zone;

/// The heartbeat of the poller, and its count of missed occurrences that did not run.
pub(crate) const HEARTBEAT: &str = "cron";
pub(crate) const SKIPS: &str = "cron_skips";

/// Ticks come this often on an idle schedule, and that is how soon a dead process's claim is noticed.
const TICK: Duration = Duration::from_secs(1);

/// The entries of a process's file and of its Ruby code, less what only Ruby needs. Redis knows both as one file.
#[derive(Deserialize)]
pub struct Schedule {
    /// A digest of the entries, which tells two versions of the file apart.
    digest: String,
    /// The `cron_file`, if there is one.
    path: Option<String>,
    zone: Option<String>,
    entries: Vec<CronEntry>,
    /// What a monitor needs to know of each class that this process has, as JSON.
    classes: BTreeMap<String, String>,
    /// A monitor cannot see the app, so it goes by the zone and the classes that workers register.
    monitor: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct CronEntry {
    name: String,
    cron: String,
    class: String,
    enabled: bool,
    /// How many seconds late an occurrence may still run.
    grace: f64,
}

/// A claimed occurrence, to be pushed and then recorded.
#[derive(Clone, Copy, PartialEq)]
pub struct ClaimedRun {
    /// The entry's position in the schedule, which the added entries follow. It holds until the next tick.
    pub entry: usize,
    /// When it was due.
    pub occurrence: i64,
}

/// What came of taking a run's job through the client.
pub enum Push {
    /// With what is left to write. A job for another Redis has gone already.
    Made(Vec<Write>),
    /// The app's middleware or callbacks kept the job back.
    Stopped,
    /// With the error's class and message. The run is tried again.
    Raised(String),
}

/// Says whether a cron line has a zone of its own, or why it cannot be read.
pub fn check_line(line: &str, zone: Option<&str>) -> Result<bool> {
    Line::parse(line, zone).map(|line| line.has_own_zone()).map_err(Error::Setting)
}

/// The name of a line's zone, and its next occurrences as the clocks there show them.
pub fn preview(line: &str, zone: Option<&str>, after: i64, count: usize) -> Result<(Option<String>, Vec<String>)> {
    let line = Line::parse(line, zone).map_err(Error::Setting)?;
    let times = line.between(after, i64::MAX).take(count).filter_map(|second| line.local_time(second));
    Ok((line.zone_name().map(Into::into), times.collect()))
}

/// The cron poller of one process.
pub struct Cron {
    poller: Mutex<(Connection, Poller)>,
    /// For each enabled entry, the first occurrence that is not known to be enqueued.
    awaited: Mutex<Vec<(String, f64)>>,
    store: Arc<Store>,
}

impl Cron {
    pub(crate) fn start(schedule: Schedule, owner: &str, store: &Arc<Store>, readings: &Arc<Readings>) -> Result<Self> {
        let mut poller = Poller::new(schedule, owner, readings)?;
        let mut connection = Connection::new(Some("cron"), store);
        connection.run(|redis| poller.boot(redis))?;
        store.diagnostics.heartbeats.beat(HEARTBEAT);
        Ok(Self {
            awaited: Mutex::new(poller.awaited()),
            poller: Mutex::new((connection, poller)),
            store: Arc::clone(store),
        })
    }

    /// Claims what is due. While Redis is away there is nothing, and the heartbeat climbs.
    pub fn tick(&self) -> Vec<ClaimedRun> {
        let (connection, poller) = &mut *self.poller.lock();
        let runs = connection.run(|redis| poller.tick(redis));
        if runs.is_ok() {
            self.store.diagnostics.heartbeats.renew(HEARTBEAT);
        }
        *self.awaited.lock() = poller.awaited();
        runs.unwrap_or_default()
    }

    /// Writes a run's push and closes it, in one step.
    pub fn record(&self, run: ClaimedRun, push: Push) {
        let (connection, poller) = &mut *self.poller.lock();
        poller.note_push(run, push);
        // The next tick repeats this if it fails.
        let _ = connection.run(|redis| poller.record(redis));
        *self.awaited.lock() = poller.awaited();
    }

    /// What the workers have registered about a class, as of the last tick.
    pub fn registered_class(&self, name: &str) -> Option<String> {
        self.poller.lock().1.registered_class(name)
    }

    /// The name and the fields of an added entry, by a [`ClaimedRun`]'s position.
    pub fn added_entry(&self, entry: usize) -> Option<(String, String)> {
        self.poller.lock().1.added_entry(entry)
    }

    /// Sleeps until the next tick is due.
    pub fn sleep(&self, waker: &Waker) {
        let sleep = {
            let (connection, poller) = &*self.poller.lock();
            let until_due = poller.next_due().map(|due| Duration::from_secs_f64((due - clock::now()).max(0.0)));
            if connection.is_open() { until_due.map_or(TICK, |until| until.min(TICK)) } else { connection.backoff() }
        };
        waker.wait_until(Instant::now() + sleep);
    }

    /// Seconds by which each entry is late; zero when it is not.
    pub(crate) fn overdue(&self) -> Vec<(String, f64)> {
        let now = clock::now();
        self.awaited.lock().iter().map(|(name, due)| (name.clone(), (now - due).max(0.0))).collect()
    }
}
