//! What Ruby has made of each claimed run, until Redis has it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use redis::RedisResult;

use super::timer::EntryTimer;
use super::{ClaimedRun, Push};
use crate::core::payload::Payload;
use crate::core::push::{self, Write};
use crate::core::runtime::diagnostics::Event;
use crate::core::store::{Socket, args, scripts};
use crate::features::telemetry::readings::Readings;
use crate::features::unique;

/// `claim.lua` has the same bound.
const LONGEST_RETRY_PAUSE: f64 = 30.0;
/// In bytes.
const LONGEST_ERROR: usize = 500;

pub(super) struct Unrecorded {
    owner: String,
    pushes: VecDeque<(ClaimedRun, Push)>,
    /// The entries whose last push Redis refused, which has been reported.
    refused: BTreeSet<String>,
    readings: Arc<Readings>,
}

impl Unrecorded {
    pub fn new(owner: &str, readings: &Arc<Readings>) -> Self {
        Self {
            owner: owner.to_owned(),
            pushes: VecDeque::new(),
            refused: BTreeSet::new(),
            readings: Arc::clone(readings),
        }
    }

    pub fn add(&mut self, run: ClaimedRun, push: Push) {
        self.pushes.push_back((run, push));
    }

    pub fn forget_removed_entries(&mut self, timers: &[EntryTimer]) {
        self.refused.retain(|name| timers.iter().any(|timer| timer.entry.name == *name));
    }

    /// Sends them in order, and takes each run that is then closed out of `pending`. `now` is on Redis's clock.
    pub fn record(
        &mut self,
        redis: &mut Socket,
        now: f64,
        timers: &[EntryTimer],
        pending: &mut Vec<ClaimedRun>,
    ) -> RedisResult<()> {
        while let Some((run, push)) = self.pushes.front() {
            let (run, name) = (*run, &timers[run.entry].entry.name);
            // The longer a push has been failing, the less often it is tried.
            let next_try = now + ((now - run.occurrence as f64) / 4.0).clamp(0.5, LONGEST_RETRY_PAUSE);
            let error = if let Push::Raised(error) = push { error.as_str() } else { "" };
            let writes = if let Push::Made(writes) = push { Some(push::argument(writes)) } else { None };
            let arguments = args! {
                owner: &self.owner, run: format!("{}:{name}", run.occurrence), next_try,
                raised: &error[..error.floor_char_boundary(LONGEST_ERROR)], is_pushed: writes.is_some(), writes,
            };
            let (refusal, duplicates): (Option<String>, Vec<(String, String)>) =
                scripts::cron::RECORD.invoke(redis, &arguments)?;
            if let Push::Made(writes) = push {
                duplicates.iter().for_each(|(jid, holder)| self.report_duplicate(name, writes, jid, holder));
            }
            match refusal {
                Some(error) if self.refused.insert(name.clone()) => {
                    let message =
                        format!("Redis refuses the job of cron entry {name:?}, which is tried again: {error}");
                    self.readings.diagnostics.report(Event::Error(message));
                }
                None if error.is_empty() => {
                    self.refused.remove(name);
                    pending.retain(|other| *other != run);
                }
                _ => {}
            }
            self.pushes.pop_front();
        }
        Ok(())
    }

    fn report_duplicate(&self, name: &str, writes: &[Write], jid: &str, holder: &str) {
        let has_jid =
            |payload: &&[u8]| Payload::read(payload).and_then(|job| job.get::<String>("jid")).as_deref() == Some(jid);
        let payloads = writes.iter().filter_map(Write::payload);
        payloads.filter(has_jid).for_each(|payload| unique::count_duplicate(&self.readings, payload));
        let message = format!("Cron entry {name:?} is not pushed, because job {holder} holds its unique lock");
        self.readings.diagnostics.report(Event::Info(message));
    }
}
