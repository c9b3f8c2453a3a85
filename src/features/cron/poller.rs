//! Decides which occurrences run, and keeps their claims in Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use redis::RedisResult;

use super::added::{self, AddedEntries};
use super::app::{App, MONITOR_FILE};
use super::liveness::FILE_LIFE;
use super::status::parse_run;
use super::timer::EntryTimer;
use super::unrecorded::Unrecorded;
use super::{ClaimedRun, Push, Schedule};
use crate::core::error::Result;
use crate::core::runtime::clock;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Argument, Socket, args, scripts};
use crate::features::telemetry::readings::Readings;

/// A longer gap between ticks is downtime, after which only the latest occurrence runs.
const LONGEST_HICCUP: f64 = 3.0;
/// A time that is this far in the future was written by a clock that has since gone back. `entries.lua` has the same bound.
const FURTHEST_AHEAD: f64 = 60.0;
/// An entry that has left the file is forgotten after this long.
const FORGET_SECONDS: u64 = 7 * 24 * 3600;
const MOST_SKIPS_COUNTED: usize = 10_000;

/// `tick.lua` describes it.
type TickReply = (Vec<(usize, i64, bool)>, Vec<String>, Vec<String>, usize, BTreeSet<String>, Option<String>);

pub(super) struct Poller {
    digest: String,
    path: Option<String>,
    /// Names this process's file in Redis. The same file in another zone is another version.
    version: String,
    /// The file's entries, and then the added ones.
    timers: Vec<EntryTimer>,
    added: AddedEntries,
    /// A worker registers this, and a monitor reads it.
    app: App,
    monitor: bool,
    owner: String,
    /// By how many seconds Redis's clock was ahead of this host's at the last tick.
    redis_lead: f64,
    ticked: Option<f64>,
    /// False when Redis lacks some of the entries, or has them in a zone that a monitor no longer follows.
    registered: bool,
    /// Due, and not yet recorded by anyone.
    pending: Vec<ClaimedRun>,
    unrecorded: Unrecorded,
    /// The names of the entries that an operator had disabled at the last tick.
    disabled: BTreeSet<String>,
    diagnostics: Arc<Diagnostics>,
}

impl Poller {
    pub fn new(schedule: Schedule, owner: &str, readings: &Arc<Readings>) -> Result<Self> {
        let Schedule { digest, path, zone, entries, classes, monitor } = schedule;
        let timers = entries.into_iter().map(|entry| EntryTimer::new(entry, zone.as_deref())).collect::<Result<_>>()?;
        let app = if monitor { App::default() } else { App { zone: Some(zone.clone()), classes } };
        let prefix = if monitor { MONITOR_FILE } else { "" };
        Ok(Self {
            version: format!("{prefix}{digest}:{}", zone.unwrap_or_default()),
            digest,
            path,
            timers,
            added: AddedEntries::default(),
            app,
            monitor,
            owner: owner.to_owned(),
            redis_lead: 0.0,
            ticked: None,
            registered: false,
            pending: Vec::new(),
            unrecorded: Unrecorded::new(owner, readings),
            disabled: BTreeSet::new(),
            diagnostics: Arc::clone(&readings.diagnostics),
        })
    }

    pub fn boot(&mut self, redis: &mut Socket) -> RedisResult<()> {
        let now = self.read_clock(redis)?;
        self.follow_workers(redis)?;
        let zoneless = self.timers.iter().find(|timer| !timer.line.has_own_zone());
        if let Some(timer) = zoneless.filter(|_| self.app.zone.is_none()) {
            let zone = timer.line.zone_name().unwrap_or("this host's");
            self.warn(format!("No worker has registered its time zone. Until one does, cron follows {zone}"));
        }
        self.register(redis, now, true)
    }

    pub fn tick(&mut self, redis: &mut Socket) -> RedisResult<Vec<ClaimedRun>> {
        let now = self.read_clock(redis)?;
        self.record(redis)?;
        self.follow_workers(redis)?;
        if !self.registered {
            self.register(redis, now, false)?;
        }
        self.rewind_timers(now);
        let (pending, revision) = self.make_due_runs_pending(redis, now)?;
        for warning in self.added.follow(redis, revision, &mut self.timers, self.monitor, now as i64)? {
            self.warn(warning);
        }
        self.unrecorded.forget_removed_entries(&self.timers);
        self.pending = pending.iter().filter_map(|member| self.run_named(member)).collect();
        if self.pending.is_empty() {
            return Ok(Vec::new());
        }
        if self.pending.iter().any(|run| !self.app.classes.contains_key(&self.timers[run.entry].entry.class)) {
            // The entry may be one that a monitor has only just read, after it read the classes.
            self.follow_workers(redis)?;
        }
        self.claim(redis, now)
    }

    fn read_clock(&mut self, redis: &mut Socket) -> RedisResult<f64> {
        let now = redis.time()?;
        self.redis_lead = now - clock::now();
        Ok(now)
    }

    fn claim(&self, redis: &mut Socket, now: f64) -> RedisResult<Vec<ClaimedRun>> {
        let runs = Argument::list(self.pending.iter().map(|run| {
            let EntryTimer { entry, added, .. } = &self.timers[run.entry];
            args! { run: format!("{}:{}", run.occurrence, entry.name), is_added: added.is_some() }
        }));
        let arguments = args! { now, owner: &self.owner, file_life: FILE_LIFE, runs };
        let claimed: Vec<String> = scripts::cron::CLAIM.invoke(redis, &arguments)?;
        let mut runs: Vec<_> = claimed.iter().filter_map(|member| self.run_named(member)).collect();
        runs.sort_by_key(|run| run.occurrence);
        Ok(runs)
    }

    pub fn note_push(&mut self, run: ClaimedRun, push: Push) {
        self.unrecorded.add(run, push);
    }

    pub fn record(&mut self, redis: &mut Socket) -> RedisResult<()> {
        self.unrecorded.record(redis, clock::now() + self.redis_lead, &self.timers, &mut self.pending)
    }

    /// By the host's clock.
    pub fn next_due(&self) -> Option<f64> {
        self.timers.iter().filter_map(|timer| timer.next).min().map(|due| due as f64 - self.redis_lead)
    }

    /// By the host's clock.
    pub fn awaited(&self) -> Vec<(String, f64)> {
        let mut first_due: Vec<_> = self.timers.iter().map(|timer| timer.next).collect();
        for run in &self.pending {
            first_due[run.entry] = first_due[run.entry].into_iter().chain([run.occurrence]).min();
        }
        let timers = self.timers.iter().zip(first_due).filter(|(timer, _)| !self.disabled.contains(&timer.entry.name));
        timers.filter_map(|(timer, due)| Some((timer.entry.name.clone(), due? as f64 - self.redis_lead))).collect()
    }

    pub fn added_entry(&self, entry: usize) -> Option<(String, String)> {
        let timer = self.timers.get(entry)?;
        Some((timer.entry.name.clone(), added::fields(timer.added.as_ref()?)?))
    }

    pub fn registered_class(&self, name: &str) -> Option<String> {
        self.app.classes.get(name).cloned()
    }

    fn follow_workers(&mut self, redis: &mut Socket) -> RedisResult<()> {
        if !self.monitor {
            return Ok(());
        }
        let before = self.app.zone.clone();
        let classes: Vec<_> = self.timers.iter().map(|timer| timer.entry.class.as_str()).collect();
        self.app.refresh(redis, &classes)?;
        let Some(zone) = self.app.zone.as_ref().filter(|_| self.app.zone != before) else { return Ok(()) };
        self.timers.iter_mut().for_each(|timer| timer.follow(zone.as_deref()));
        self.version = format!("{MONITOR_FILE}{}:{}", self.digest, zone.as_deref().unwrap_or_default());
        self.registered = false;
        if self.timers.iter().any(|timer| timer.left_to_workers) {
            let cause = "The workers' time zone has no name that is known here";
            self.warn(format!("{cause}, so cron lines without a zone are left to them. Set TZ on the workers"));
        }
        Ok(())
    }

    fn register(&mut self, redis: &mut Socket, now: f64, booting: bool) -> RedisResult<()> {
        let app = if self.monitor { BTreeMap::new() } else { self.app.fields() };
        let timers: Vec<_> = self.timers.iter_mut().filter(|timer| timer.is_in_file()).collect();
        let entries = Argument::list(timers.iter().map(|timer| {
            args! { name: &timer.entry.name, timing: &timer.timing, class: &timer.entry.class, last: timer.last }
        }));
        let (file, path, app) = (&self.version, self.path.as_ref(), serde_json::json!(app).to_string());
        let (lasts, rewound): (Vec<i64>, Vec<String>) = scripts::cron::REGISTER.invoke(
            redis,
            &args! { now, file, path, file_life: FILE_LIFE, booting, forget_after: FORGET_SECONDS, app, entries },
        )?;
        timers.into_iter().zip(lasts).for_each(|(timer, last)| timer.advance(last));
        self.registered = true;
        self.report_rewound(&rewound);
        Ok(())
    }

    /// After the clock has gone back, nothing would be due until it had caught up.
    fn rewind_timers(&mut self, now: f64) {
        let in_future = self.timers.iter_mut().filter(|timer| timer.last as f64 > now + FURTHEST_AHEAD);
        in_future.for_each(|timer| timer.advance(now as i64));
    }

    /// Returns every pending run, whoever made it so, and the revision of the added entries.
    fn make_due_runs_pending(&mut self, redis: &mut Socket, now: f64) -> RedisResult<(Vec<String>, Option<String>)> {
        let awake_since = self.ticked.filter(|ticked| (0.0..=LONGEST_HICCUP).contains(&(now - ticked)));
        let due = self.timers.iter().enumerate().flat_map(|(entry, timer)| {
            let occurrences = timer.due(now as i64, awake_since.map(|ticked| ticked as i64));
            occurrences.into_iter().map(move |occurrence| ClaimedRun { entry, occurrence })
        });
        let due: Vec<_> = due.collect();

        let records = Argument::list(due.iter().map(|&ClaimedRun { entry, occurrence }| {
            let EntryTimer { entry, timing, added, .. } = &self.timers[entry];
            let in_time = now - occurrence as f64 <= entry.grace.max(LONGEST_HICCUP);
            args! { name: &entry.name, timing, class: &entry.class, occurrence, in_time, is_added: added.is_some() }
        }));
        let (won, pending, rewound, known, disabled, revision): TickReply = scripts::cron::TICK
            .invoke(redis, &args! { now, file: &self.version, file_life: FILE_LIFE, due: records })?;
        self.disabled = disabled;
        self.ticked = Some(now);
        self.registered = known >= self.timers.iter().filter(|timer| timer.is_in_file()).count();
        due.iter().for_each(|run| self.timers[run.entry].advance(run.occurrence));

        self.report_rewound(&rewound);
        for (run, before, runs) in won.into_iter().filter_map(|(at, before, runs)| Some((*due.get(at)?, before, runs)))
        {
            self.report_skips(run.entry, before, run.occurrence - i64::from(runs));
        }
        Ok((pending, revision))
    }

    fn run_named(&self, member: &str) -> Option<ClaimedRun> {
        let (occurrence, name) = parse_run(member)?;
        Some(ClaimedRun { entry: self.timers.iter().position(|timer| timer.entry.name == name)?, occurrence })
    }

    fn warn(&self, message: String) {
        self.diagnostics.report(Event::Warn(message));
    }

    fn report_rewound(&self, names: &[String]) {
        for name in names {
            self.warn(format!("Cron entry {name:?} was put in the future by a clock that was ahead, and is set back"));
        }
    }

    fn report_skips(&self, entry: usize, after: i64, until: i64) {
        let EntryTimer { entry, line, .. } = &self.timers[entry];
        let skipped = line.between(after, until).take(MOST_SKIPS_COUNTED).count();
        if skipped > 0 {
            self.diagnostics.counts.add(super::SKIPS, skipped as u64);
            let at_least = if skipped == MOST_SKIPS_COUNTED { "at least " } else { "" };
            self.warn(format!("Cron entry {:?} skipped {at_least}{skipped} missed occurrences", entry.name));
        }
    }
}
