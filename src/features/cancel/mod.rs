//! `Sidekiq::Oxide.cancel`
//!
//! The caller records the job's id (`lua/record.lua`), and then searches Redis for the job (`lua/search.lua`). A job
//! can move during the search, so every worker also follows the record, and drops such a job instead of starting it.

mod batches;
pub(crate) mod keys;
mod record;

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::core::payload::Payload;
pub(crate) use record::{Record, attach};

/// How long a cancellation is remembered.
pub const LIFE: Duration = Duration::from_secs(24 * 3600);
/// How many are remembered. Past this, the oldest goes.
pub const MOST_REMEMBERED: usize = 10_000;

/// An operator who retries a job overrules the cancellations up to the time in this field.
const UNCANCELLED: &str = "oxide_uncancelled";

/// How each key that can have one of a job's ids ends.
const ID_KEY_END: &[u8] = b"id\":";
const BATCH_KEY_END: &[u8] = b"oxide_batch\":";

/// A worker's copy of the record. Times are in microseconds on Redis's clock.
#[derive(Default)]
pub(crate) struct Cancellations {
    times: HashMap<Vec<u8>, u64>,
    oldest_first: VecDeque<(u64, Vec<u8>)>,
    /// The ids of the batches whose jobs are all cancelled.
    pub batches: HashSet<Vec<u8>>,
}

#[derive(Deserialize)]
struct ActiveJob {
    job_id: Option<String>,
    provider_job_id: Option<String>,
}

impl Cancellations {
    pub fn add(&mut self, id: Vec<u8>, at: u64) {
        if self.times.insert(id.clone(), at) != Some(at) {
            self.oldest_first.push_back((at, id));
        }
    }

    /// Forgets what Redis has forgotten by now.
    pub fn trim(&mut self, now: u64) {
        let since = now.saturating_sub(LIFE.as_micros() as u64);
        let expired = self.oldest_first.iter().take_while(|(at, _)| *at <= since).count();
        let excess = self.oldest_first.len().saturating_sub(MOST_REMEMBERED);
        for (at, id) in self.oldest_first.drain(..expired.max(excess)) {
            // It may have been cancelled again since.
            if self.times.get(&id) == Some(&at) {
                self.times.remove(&id);
            }
        }
    }

    /// Whether this job is cancelled. Its text is looked at first, since parsing every job would cost far more.
    pub fn include(&self, payload: &[u8]) -> bool {
        self.include_batch_of(payload) || self.include_id_of(payload)
    }

    /// Whether this job is a member of a cancelled batch. Its callbacks still run.
    pub fn include_batch_of(&self, payload: &[u8]) -> bool {
        let has =
            |member: &[u8]| member.split(|byte| *byte == b':').next().is_some_and(|bid| self.batches.contains(bid));
        !self.batches.is_empty()
            && texts_after(payload, BATCH_KEY_END).any(has)
            && Payload::read(payload).is_some_and(|job| {
                job.span("oxide_callback").is_none()
                    && job.get::<String>("oxide_batch").is_some_and(|member| has(member.as_bytes()))
            })
    }

    fn include_id_of(&self, payload: &[u8]) -> bool {
        !self.times.is_empty()
            && texts_after(payload, ID_KEY_END).any(|text| self.times.contains_key(text))
            && Payload::read(payload).is_some_and(|job| {
                let overruled = job.get(UNCANCELLED).unwrap_or(0);
                ids(&job).iter().filter_map(|id| self.times.get(id.as_bytes())).any(|at| *at > overruled)
            })
    }
}

/// The strings whose keys end in this way, at any depth.
fn texts_after<'a>(payload: &'a [u8], key_end: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let keys = payload.windows(key_end.len()).enumerate().filter(move |(_, window)| *window == key_end);
    keys.filter_map(|(at, _)| {
        let value = payload[at + key_end.len()..].trim_ascii_start().strip_prefix(b"\"")?;
        value.split(|byte| *byte == b'"').next()
    })
}

/// The same ones as in `lua/search.lua`, which says why a job has several.
fn ids(job: &Payload) -> Vec<String> {
    let wrapped = job.get::<IgnoredAny>("wrapped").and_then(|_| job.get::<(ActiveJob,)>("args"));
    let of_active_job = wrapped.into_iter().flat_map(|(job,)| [job.job_id, job.provider_job_id]);
    [job.get("jid")].into_iter().chain(of_active_job).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = LIFE.as_micros() as u64;

    fn has(cancellations: &Cancellations, id: impl std::fmt::Display) -> bool {
        cancellations.include(format!(r#"{{"jid":"{id}"}}"#).as_bytes())
    }

    #[test]
    fn a_job_is_known_by_its_own_ids_and_not_by_an_argument() {
        let mut cancellations = Cancellations::default();
        cancellations.add(b"x".to_vec(), 1);
        for (payload, is_cancelled) in [
            (r#"{"args": [], "jid": "x"}"#, true),
            (r#"{"jid":"y","wrapped":"A","args":[{"job_id":"x","provider_job_id":null}]}"#, true),
            (r#"{"jid":"y","wrapped":"A","args":[{"job_id":"z","provider_job_id":"x"}]}"#, true),
            (r#"{"jid":"y","args":[{"job_id":"x","jid":"x"}]}"#, false),
            (r#"{"jid":"y","wrapped":"A","args":[{"job_id":"z","arguments":[{"jid":"x"}]}]}"#, false),
            (r#"{"jid":"xx"}"#, false),
            (r#"{"jid":"x"#, false),
        ] {
            assert_eq!(cancellations.include(payload.as_bytes()), is_cancelled, "{payload}");
        }
    }

    #[test]
    fn a_cancelled_batch_takes_its_members_and_not_its_callbacks() {
        let cancellations = Cancellations { batches: HashSet::from_iter([b"b".to_vec()]), ..Cancellations::default() };
        for (payload, is_cancelled) in [
            (r#"{"oxide_batch":"b:x"}"#, true),
            (r#"{"oxide_batch":"b:x","oxide_callback":true}"#, false),
            (r#"{"oxide_batch":"bb:x"}"#, false),
            (r#"{"args":[{"oxide_batch":"b:x"}],"oxide_batch":"c:x"}"#, false),
        ] {
            assert_eq!(cancellations.include(payload.as_bytes()), is_cancelled, "{payload}");
        }
    }

    #[test]
    fn a_retry_by_hand_overrules_only_earlier_cancellations() {
        let applies = |at| {
            let mut cancellations = Cancellations::default();
            cancellations.add(b"x".to_vec(), at);
            cancellations.include(br#"{"jid":"x","oxide_uncancelled":5}"#)
        };
        assert_eq!([4, 5, 6].map(applies), [false, false, true]);
    }

    #[test]
    fn a_cancellation_lasts_a_day_from_its_last_repeat() {
        let mut cancellations = Cancellations::default();
        [("a", 1), ("b", 2), ("a", 3)].into_iter().for_each(|(id, at)| cancellations.add(id.into(), at));
        cancellations.trim(DAY + 2);
        assert_eq!([has(&cancellations, "a"), has(&cancellations, "b")], [true, false]);
    }

    #[test]
    fn the_oldest_goes_once_there_are_too_many() {
        let mut cancellations = Cancellations::default();
        (0..=MOST_REMEMBERED as u64).for_each(|id| cancellations.add(id.to_string().into(), id + 1));
        cancellations.trim(1);
        assert_eq!([has(&cancellations, 0), has(&cancellations, 1)], [false, true]);
    }
}
