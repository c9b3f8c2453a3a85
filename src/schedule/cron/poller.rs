//! Decides which occurrences run, and keeps their claims in Redis.

use std::sync::Arc;

use redis::{RedisResult, ScriptInvocation};

use super::line::Line;
use super::status::{FILE_LIFE, Timing, parse_run};
use super::{Entry, Run, Schedule};
use crate::runtime::diagnostics::{Diagnostics, Event};
use crate::store::{Script, keys, script};
use crate::{Error, Result};

static REGISTER: Script = script!("entries.lua", "register.lua");
static TICK: Script = script!("entries.lua", "tick.lua");
static CLAIM: Script = script!("entries.lua", "claim.lua");
static RECORD: Script = script!("entries.lua", "record.lua");

/// A longer gap between ticks is downtime, after which only the latest occurrence runs.
const LONGEST_HICCUP: f64 = 3.0;
/// An entry that has left the file is forgotten after this long.
const FORGET_SECONDS: u64 = 7 * 24 * 3600;
const MOST_SKIPS_COUNTED: usize = 10_000;
const LONGEST_RETRY_PAUSE: f64 = 30.0;

struct Slot {
    entry: Entry,
    line: Line,
    timing: String,
    /// Every occurrence up to here has been claimed or skipped, by someone.
    last: i64,
    next: Option<i64>,
}

pub(super) struct Poller {
    version: String,
    slots: Vec<Slot>,
    owner: String,
    ticked: Option<f64>,
    /// Due, and not yet recorded by anyone.
    pending: Vec<Run>,
    outcomes: Vec<(Run, bool)>,
    diagnostics: Arc<Diagnostics>,
}

impl Slot {
    fn advance(&mut self, last: i64) {
        self.last = last;
        self.next = self.line.next_after(last).filter(|_| self.entry.enabled);
    }

    /// The occurrences to claim. A poller that was merely late misses none.
    fn due(&self, now: i64, awake_since: Option<i64>) -> Vec<i64> {
        if self.next.is_none_or(|next| next > now) {
            return Vec::new();
        }
        let missed_until = awake_since.unwrap_or(now).max(self.last);
        self.line.latest(self.last, missed_until).into_iter().chain(self.line.between(missed_until, now)).collect()
    }
}

impl Poller {
    pub fn new(schedule: Schedule, owner: &str, diagnostics: &Arc<Diagnostics>) -> Result<Self> {
        let slots = schedule.entries.into_iter().map(|entry| {
            let line = Line::parse(&entry.cron, schedule.zone.as_deref()).map_err(Error::Setting)?;
            let timing =
                Timing { cron: entry.cron.clone(), zone: line.zone_name().map(Into::into), enabled: entry.enabled };
            let timing = serde_json::to_string(&timing).map_err(std::io::Error::from)?;
            Ok(Slot { entry, line, timing, last: 0, next: None })
        });
        Ok(Self {
            slots: slots.collect::<Result<_>>()?,
            version: schedule.version,
            owner: owner.to_owned(),
            ticked: None,
            pending: Vec::new(),
            outcomes: Vec::new(),
            diagnostics: Arc::clone(diagnostics),
        })
    }

    pub fn register(&mut self, redis: &mut redis::Connection, now: f64) -> RedisResult<()> {
        let mut script = self.prepare(&REGISTER, now);
        script.arg(FORGET_SECONDS);
        for Slot { entry, timing, .. } in &self.slots {
            script.arg(&entry.name).arg(timing).arg(&entry.class);
        }
        let lasts: Vec<i64> = script.invoke(redis)?;
        self.slots.iter_mut().zip(lasts).for_each(|(slot, last)| slot.advance(last));
        Ok(())
    }

    pub fn tick(&mut self, redis: &mut redis::Connection, now: f64) -> RedisResult<Vec<Run>> {
        self.record(redis, now)?;
        let awake_since = self.ticked.filter(|ticked| now - ticked <= LONGEST_HICCUP).map(|ticked| ticked as i64);
        let due = self.slots.iter().enumerate().flat_map(|(entry, slot)| {
            slot.due(now as i64, awake_since).into_iter().map(move |occurrence| Run { entry, occurrence })
        });
        let due: Vec<_> = due.collect();

        let mut script = self.prepare(&TICK, now);
        script.arg(FILE_LIFE);
        for run in &due {
            let Slot { entry, timing, .. } = &self.slots[run.entry];
            let in_time = now - run.occurrence as f64 <= entry.grace.max(LONGEST_HICCUP);
            script.arg(&entry.name).arg(timing).arg(&entry.class).arg(run.occurrence).arg(in_time);
        }
        let (won, mut pending): (Vec<(usize, i64, bool)>, Vec<String>) = script.invoke(redis)?;
        self.ticked = Some(now);
        due.iter().for_each(|run| self.slots[run.entry].advance(run.occurrence));

        for (run, before, runs) in won.into_iter().filter_map(|(at, before, runs)| Some((*due.get(at)?, before, runs)))
        {
            self.report_skips(run.entry, before, run.occurrence - i64::from(runs));
        }
        pending.retain(|member| self.run_named(member).is_some());
        self.pending = pending.iter().filter_map(|member| self.run_named(member)).collect();
        if pending.is_empty() {
            return Ok(Vec::new());
        }
        let claimed: Vec<String> =
            self.prepare(&CLAIM, now).key(keys::LEASES).arg(&self.owner).arg(pending).invoke(redis)?;
        let mut runs: Vec<_> = claimed.iter().filter_map(|member| self.run_named(member)).collect();
        runs.sort_by_key(|run| run.occurrence);
        Ok(runs)
    }

    pub fn note_outcome(&mut self, run: Run, pushed: bool) {
        self.outcomes.push((run, pushed));
        self.pending.retain(|pending| !pushed || *pending != run);
    }

    pub fn record(&mut self, redis: &mut redis::Connection, now: f64) -> RedisResult<()> {
        while let Some(&(run, pushed)) = self.outcomes.last() {
            let member = format!("{}:{}", run.occurrence, self.slots[run.entry].entry.name);
            // The longer a push has been failing, the less often it is tried.
            let next_try =
                (!pushed).then(|| now + ((now - run.occurrence as f64) / 4.0).clamp(0.5, LONGEST_RETRY_PAUSE));
            self.prepare(&RECORD, now).arg(&self.owner).arg(member).arg(next_try).invoke::<()>(redis)?;
            self.outcomes.pop();
        }
        Ok(())
    }

    pub fn next_due(&self) -> Option<i64> {
        self.slots.iter().filter_map(|slot| slot.next).min()
    }

    pub fn awaited(&self) -> Vec<(String, i64)> {
        let awaited = self.slots.iter().enumerate().filter_map(|(entry, slot)| {
            let pending = self.pending.iter().filter(|run| run.entry == entry).map(|run| run.occurrence);
            Some((slot.entry.name.clone(), pending.chain(slot.next).min()?))
        });
        awaited.collect()
    }

    fn prepare(&self, script: &'static Script, now: f64) -> ScriptInvocation<'static> {
        let mut script = script.key(&[keys::CRON_ENTRIES, keys::CRON_FILES, keys::CRON_PENDING, keys::CRON_CLAIMS]);
        script.arg(now).arg(&self.version);
        script
    }

    fn run_named(&self, member: &str) -> Option<Run> {
        let (occurrence, name) = parse_run(member)?;
        Some(Run { entry: self.slots.iter().position(|slot| slot.entry.name == name)?, occurrence })
    }

    fn report_skips(&self, entry: usize, after: i64, until: i64) {
        let Slot { entry, line, .. } = &self.slots[entry];
        let skipped = line.between(after, until).take(MOST_SKIPS_COUNTED).count();
        if skipped > 0 {
            self.diagnostics.cron_skips.add(skipped as u64);
            let at_least = if skipped == MOST_SKIPS_COUNTED { "at least " } else { "" };
            self.diagnostics.report(Event::Warn(format!(
                "Cron entry {:?} skipped {at_least}{skipped} missed occurrences",
                entry.name
            )));
        }
    }
}
