//! Cron as Redis knows it, for a process that has no schedule file.

use std::collections::{BTreeMap, HashMap, HashSet};

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use super::added::ADDED_FILE;
use super::keys;
use super::line::Line;
use super::liveness::Liveness;
use crate::core::store::Socket;

/// An entry that is late by more seconds than this is overdue.
const LATENESS_ALLOWED: f64 = 5.0;
/// A version of the file that goes on for longer than this beside its successor was not replaced by it after all.
const LONGEST_DEPLOY: f64 = 900.0;

/// When this changes, the entry starts afresh.
#[derive(Serialize, Deserialize)]
pub(super) struct Timing {
    pub cron: String,
    pub zone: Option<String>,
    pub enabled: bool,
}

/// `entries.lua` describes `ran`, `requested` and `pushed`, and `register.lua` `also_in` and `left_out_at`.
#[derive(Deserialize)]
pub(super) struct Stored {
    pub timing: String,
    class: String,
    pub file: String,
    #[serde(default)]
    also_in: Vec<String>,
    left_out_at: Option<f64>,
    pub last: i64,
    ran: Option<i64>,
    requested: Option<i64>,
    pushed: Option<i64>,
    #[serde(default)]
    requests: u64,
    error: Option<String>,
}

impl Stored {
    fn has_poller(&self, liveness: &Liveness) -> bool {
        [&self.file].into_iter().chain(&self.also_in).any(|file| liveness.has_poller(file))
    }

    /// Any other entry without a poller has lost it by accident, and an operator must see that.
    fn was_removed_by_deploy(&self, liveness: &Liveness) -> bool {
        !self.has_poller(liveness)
            && self.left_out_at.is_some_and(|at| liveness.last_tick(&self.file) - at < LONGEST_DEPLOY)
    }
}

/// The first of these that is true of an entry.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum EntryState {
    /// Unless a requested run is waiting.
    Disabled,
    NoPoller,
    Failing,
    Overdue,
    RunRequested,
    OnTime,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum DisabledBy {
    /// The file may disable it as well.
    Operator,
    File,
}

#[derive(Serialize)]
pub(crate) struct EntryStatus {
    name: String,
    class: String,
    cron: String,
    /// `None` for a system zone that has no name.
    zone: Option<String>,
    /// Whether it was added at run time, and so can be removed.
    added: bool,
    state: EntryState,
    enabled: bool,
    disabled_by: Option<DisabledBy>,
    /// Why the run that is waiting could not be pushed.
    error: Option<String>,
    /// Whether a run that an operator asked for is waiting.
    run_requested: bool,
    /// How many such requests there have been. A form sends it back, so that it can be told from a repeat.
    run_requests: u64,
    /// When the latest run whose job was pushed was due, or was asked for.
    last_run: Option<i64>,
    next_run: Option<i64>,
    overdue: f64,
}

impl EntryStatus {
    fn new(name: String, stored: Stored, pending: &[i64], disabled: bool, liveness: &Liveness) -> Option<Self> {
        let Timing { cron, zone, enabled: enabled_in_file } = serde_json::from_str(&stored.timing).ok()?;
        let disabled_by = disabled.then_some(DisabledBy::Operator).or((!enabled_in_file).then_some(DisabledBy::File));
        let enabled = disabled_by.is_none();
        let line = Line::parse(&cron, zone.as_deref()).ok();
        let next_after = |second| line.as_ref().filter(|_| enabled)?.next_after(second);

        let first_awaited = pending.iter().copied().chain(next_after(stored.last)).min().filter(|_| enabled);
        let overdue = first_awaited.map_or(0.0, |due| (liveness.now - due as f64).max(0.0));
        let has_poller = stored.has_poller(liveness);
        let error = stored.error.filter(|_| !pending.is_empty());
        let run_requested = stored.requested.is_some_and(|run| pending.contains(&run));
        let closed = [stored.ran, stored.requested].into_iter().flatten().filter(|run| !pending.contains(run));
        let states = [
            (!enabled && !run_requested, EntryState::Disabled),
            (!has_poller, EntryState::NoPoller),
            (error.is_some(), EntryState::Failing),
            (overdue > LATENESS_ALLOWED, EntryState::Overdue),
            (run_requested, EntryState::RunRequested),
        ];
        let state = states.into_iter().find_map(|(holds, state)| holds.then_some(state)).unwrap_or(EntryState::OnTime);
        // An offset has no name, and is the last word of its line.
        let offset = line.as_ref().filter(|line| line.has_own_zone()).and(cron.split_whitespace().last());
        Some(Self {
            last_run: closed.chain(stored.pushed).max(),
            next_run: next_after(liveness.now as i64),
            zone: zone.or(offset.map(Into::into)),
            name,
            added: stored.file == ADDED_FILE,
            class: stored.class,
            cron,
            state,
            enabled,
            disabled_by,
            error,
            run_requested,
            run_requests: stored.requests,
            overdue,
        })
    }
}

pub(super) fn parse_run(member: &str) -> Option<(i64, &str)> {
    let (occurrence, name) = member.split_once(':')?;
    Some((occurrence.parse().ok()?, name))
}

/// Every entry but those that a deploy has removed.
pub(crate) fn read(redis: &mut Socket) -> RedisResult<Vec<EntryStatus>> {
    let liveness = Liveness::read(redis)?;
    let mut pipe = redis::pipe();
    // Pending runs are read on both sides of the entries, so that none that comes or goes meanwhile passes for pushed.
    pipe.zrange(keys::CRON_PENDING, 0, -1).hgetall(keys::CRON_ENTRIES).zrange(keys::CRON_PENDING, 0, -1);
    let (before, entries, after, disabled): (Vec<String>, BTreeMap<String, String>, Vec<String>, HashSet<String>) =
        pipe.zrange(keys::CRON_DISABLED, 0, -1).query(redis)?;
    let mut pending: HashMap<&str, Vec<i64>> = HashMap::new();
    for (occurrence, name) in before.iter().chain(&after).filter_map(|run| parse_run(run)) {
        pending.entry(name).or_default().push(occurrence);
    }

    let statuses = entries.into_iter().filter_map(|(name, stored)| {
        let stored =
            serde_json::from_str::<Stored>(&stored).ok().filter(|stored| !stored.was_removed_by_deploy(&liveness))?;
        let (pending, disabled) = (pending.remove(name.as_str()).unwrap_or_default(), disabled.contains(&name));
        EntryStatus::new(name, stored, &pending, disabled, &liveness)
    });
    Ok(statuses.collect())
}
