//! How entries leave `schedule`, `retry` and `dead`, for the scheduler and for an operator's retry or discard.
//!
//! An entry is claimed by postponing it, so a crash needs no recovery: the entry simply comes due again.

use std::time::Duration;

use redis::RedisResult;

use crate::core::push::{self, Write};
use crate::core::runtime::clock;
use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{Argument, Socket, args, scripts};

const BATCH_ENTRIES: usize = 200;
const BATCH_BYTES: usize = 256 << 10;

/// What became of one entry.
#[derive(PartialEq)]
pub(crate) enum Fate {
    Done,
    /// It had left its set, or someone had given it another score.
    Gone,
    /// Someone else has claimed it.
    Claimed,
    /// It stays, with Redis's error if a key refused its push.
    Kept(Option<String>),
}

/// One entry, and what replaces it.
pub(crate) struct Move<'a> {
    pub entry: &'a [u8],
    /// With `None` it stays. If its job is not among them, that has ended.
    pub writes: Option<&'a [Write]>,
    pub score_if_it_stays: f64,
}

/// Which entries of a set are the caller's to take, told by their scores.
pub(crate) struct Claim {
    set: &'static str,
    /// These two differ while a renewal may or may not have landed.
    lowest: Option<f64>,
    highest: Option<f64>,
    /// False once it has lapsed, even for a moment, so that another poller may have taken its entries.
    is_unbroken: bool,
    was_committed: bool,
}

impl Claim {
    /// No claim yet: on any entry that nobody else has claimed, and that is due by `due_by` if that is given.
    pub fn on_unclaimed(set: &'static str, due_by: Option<f64>) -> Self {
        Self { set, lowest: None, highest: due_by, is_unbroken: false, was_committed: false }
    }

    /// On the entries that have just been given this score.
    pub fn at(set: &'static str, score: f64) -> Self {
        Self { set, lowest: Some(score), highest: Some(score), is_unbroken: true, was_committed: false }
    }

    /// Gives the entries this score, which others respect for `life`.
    pub fn rescore(
        &self,
        redis: &mut Socket,
        entries: &[impl AsRef<[u8]>],
        score: f64,
        life: Duration,
    ) -> RedisResult<Vec<Fate>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (&Self { set, lowest, highest, .. }, entries) = (self, Argument::list(entries));
        scripts::schedule::RESCORE.invoke(redis, &args! { set, lowest, highest, score, life, entries }).map(fates)
    }

    /// Makes the claim last for `life` from now.
    pub fn renew(&mut self, redis: &mut Socket, entries: &[Vec<u8>], life: Duration) -> RedisResult<()> {
        let score = score_after(life);
        self.highest = Some(score);
        self.rescore(redis, entries, score, life)?;
        self.is_unbroken &= self.lowest.replace(score).is_some_and(|lapses| clock::now() < lapses);
        Ok(())
    }

    /// Replaces each entry with its writes, and ends the claim. It may be sent again after a lost reply.
    pub fn commit<'a>(
        &mut self,
        redis: &mut Socket,
        moves: impl Iterator<Item = Move<'a>>,
        dead_set: Option<DeadSetLimits>,
    ) -> RedisResult<Vec<Fate>> {
        let Self { set, lowest, highest, is_unbroken, was_committed: is_repeat } = *self;
        self.was_committed = true;
        let (dead_since, dead_last_rank) = dead_set.map_or((0.0, i64::MIN), |limits| limits.arguments());
        let moves = Vec::from_iter(moves);
        let other_keys = push::queue_keys(moves.iter().flat_map(|each| each.writes.unwrap_or_default()));
        let moves = Argument::list(moves.into_iter().map(|Move { entry, writes, score_if_it_stays }| {
            args! { entry, score_if_it_stays, has_push: writes.is_some(), writes: push::argument(writes.unwrap_or_default()) }
        }));
        let arguments =
            args! { set, lowest, highest, is_unbroken, is_repeat, dead_since, dead_last_rank, moves, other_keys };
        scripts::schedule::MOVE.invoke(redis, &arguments).map(fates)
    }
}

/// The score of an entry that comes due this much later.
pub(super) fn score_after(delay: Duration) -> f64 {
    clock::now() + delay.as_secs_f64()
}

/// Whether more may be due, and one batch of due entries. With a score and its life, it claims them too.
pub(super) fn read_due(
    redis: &mut Socket,
    set: &str,
    now: f64,
    claim: Option<(f64, Duration)>,
) -> RedisResult<(bool, Vec<Vec<u8>>)> {
    let (claimed_until, life) = claim.unzip();
    scripts::schedule::READ_DUE
        .invoke(redis, &args! { set, now, most: BATCH_ENTRIES, budget: BATCH_BYTES, claimed_until, life })
}

/// Redis's error for one of the pushes that it refused.
pub(super) fn refusal(fates: Vec<Fate>) -> Option<String> {
    fates.into_iter().find_map(|fate| if let Fate::Kept(refusal) = fate { refusal } else { None })
}

fn fates(words: Vec<String>) -> Vec<Fate> {
    let fate = |word: String| match word.as_str() {
        "done" => Fate::Done,
        "gone" | "rescored" => Fate::Gone,
        "claimed" => Fate::Claimed,
        "kept" => Fate::Kept(None),
        _ => Fate::Kept(Some(word)),
    };
    words.into_iter().map(fate).collect()
}
