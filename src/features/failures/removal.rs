//! Takes entries out of their places.

use super::entry::Entry;
use super::place::List;
use crate::core::error::Result;
use crate::core::store::{Argument, Pool, args, scripts};
use crate::features::cancel;
use crate::features::schedule::Pushed;
use crate::features::schedule::claim::{Claim, Fate, Move};

/// Each may be the last job of another batch, and a script must stay short.
const REMOVED_AT_ONCE: usize = 111;
/// A removal from a list walks it up to the job. One script takes at most so many steps.
const MOST_LIST_STEPS: usize = 100_000;

/// Replaces entries of one sorted set with their writes. Those that stay get back the scores that they had.
pub(super) fn replace(pool: &Pool, mut claim: Claim, entries: &[Entry], pushed: &Pushed) -> Result<Vec<Fate>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let moves = entries.iter().zip(pushed).map(|(entry, writes)| Move {
        entry: &entry.bytes,
        writes: writes.as_deref(),
        score_if_it_stays: entry.score,
    });
    pool.run(|redis| claim.commit(redis, moves.clone(), None))
}

pub(super) fn from_set(pool: &Pool, set: &'static str, entries: &[Entry]) -> Result<Vec<Fate>> {
    let mut fates = Vec::new();
    for some in entries.chunks(REMOVED_AT_ONCE) {
        fates.extend(replace(pool, Claim::on_unclaimed(set, None), some, &vec![Some(Vec::new()); some.len()])?);
    }
    Ok(fates)
}

/// They were read within `depth` of its head.
pub(super) fn from_list(pool: &Pool, list: &List, depth: usize, entries: &[Entry]) -> Result<Vec<Fate>> {
    let mut fates = Vec::new();
    for some in entries.chunks((MOST_LIST_STEPS / depth).clamp(1, REMOVED_AT_ONCE)) {
        let payloads = Argument::list(some.iter().map(|entry| &entry.bytes));
        let arguments = args! { queue: &list.queue, kind: list.kind, list: &list.name, depth, payloads };
        let removed: Vec<bool> = pool.run(|redis| scripts::failures::REMOVE.invoke(redis, &arguments))?;
        fates.extend(removed.into_iter().map(|was_there| if was_there { Fate::Done } else { Fate::Gone }));
    }
    Ok(fates)
}

/// Its worker stops the job, or does not start it.
pub(super) fn from_worker(pool: &Pool, jid: &str) -> Result<()> {
    let record = args! { id: jid, life: cancel::LIFE.as_secs(), most: cancel::MOST_REMEMBERED };
    pool.run(|redis| scripts::cancel::RECORD.invoke(redis, &record))
}
