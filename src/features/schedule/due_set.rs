//! The scripts that read and empty `schedule` and `retry`.
//!
//! An entry is claimed by postponing it, so a crash needs no recovery: the entry simply comes due again.

use std::ops::RangeInclusive;
use std::time::Duration;

use redis::RedisResult;

use super::keys;
use crate::core::push::{Pushes, Write};
use crate::core::runtime::clock;
use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{Script, Socket, script};

static READ_DUE: Script = script!(declared: "claim_marks.lua", "read_due.lua");
static RESCORE: Script = script!(declared: "claim_marks.lua", "rescore.lua");
static MOVE: Script = script!(
    "../../core/store/dead_set.lua",
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "../ending/lua/end_job.lua",
    "../../core/push/push.lua",
    "../ending/lua/dropped.lua",
    "claim_marks.lua",
    "move.lua"
);

const BATCH_ENTRIES: usize = 200;
const BATCH_BYTES: usize = 256 << 10;

pub(super) type Entry = Vec<u8>;

#[derive(Clone, Copy)]
pub(super) struct DueSet {
    pub key: &'static str,
    /// How long a claim lasts, and how long an entry that cannot be pushed waits for its next try.
    pub postponement: Duration,
    pub dead_set: DeadSetLimits,
}

impl DueSet {
    /// The score of an entry that is claimed now.
    pub fn claim_score(&self) -> f64 {
        clock::now() + self.postponement.as_secs_f64()
    }

    /// Whether more may be due, and one batch of due entries. With a score, it claims them too.
    pub fn read(&self, redis: &mut Socket, now: f64, claim: Option<f64>) -> RedisResult<(bool, Vec<Entry>)> {
        let claim = claim.map(|score| (score, self.postponement.as_millis() as u64));
        READ_DUE.key(&[self.key, keys::CLAIMS]).arg(now).arg(BATCH_ENTRIES).arg(BATCH_BYTES).arg(claim).invoke(redis)
    }

    /// Gives `score` to the entries that still have one within `expected`, and returns those. A later one claims them.
    pub fn rescore(
        &self,
        redis: &mut Socket,
        entries: &[Entry],
        expected: RangeInclusive<f64>,
        score: f64,
    ) -> RedisResult<Vec<Entry>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        RESCORE
            .key(&[self.key, keys::CLAIMS])
            .arg(expected.start())
            .arg(expected.end())
            .arg(score)
            .arg(if score > clock::now() { self.postponement.as_millis() as u64 } else { 0 })
            .arg(entries)
            .invoke(redis)
    }

    /// Replaces each entry whose score is at most `highest_score` with its writes. Returns the error of a key that
    /// refused some; their entry is postponed. Before `exclusive_until`, an entry that is gone is pushed all the same.
    pub fn commit<'a>(
        &self,
        redis: &mut Socket,
        moves: impl Iterator<Item = (&'a Entry, &'a [Write])>,
        highest_score: f64,
        exclusive_until: Option<f64>,
    ) -> RedisResult<Option<String>> {
        let (mut script, mut pushes) = (MOVE.key(&[self.key, keys::CLAIMS, keys::WITHDRAWN]), Pushes::default());
        script
            .arg(highest_score)
            .arg(exclusive_until.unwrap_or(0.0))
            .arg(self.claim_score())
            .arg(self.dead_set.arguments());
        for (entry, writes) in moves {
            pushes.add(script.arg(entry), writes);
        }
        pushes.declare_keys(&mut script);
        script.invoke(redis)
    }
}
