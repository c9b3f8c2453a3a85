//! The scripts that take entries out of a set. Each call's entries are of one set.

use std::time::Duration;

use redis::{RedisResult, ScriptInvocation};

use super::Set;
use super::entry::Entry;
use crate::core::push::{Pushes, Write};
use crate::core::store::{Script, Socket, script};
use crate::features::schedule::keys;

static CLAIM: Script = script!("../schedule/claim_marks.lua", "lua/entries.lua", "lua/claim.lua");
static RETRY: Script = script!(
    "../schedule/claim_marks.lua",
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "../ending/lua/end_job.lua",
    "../../core/push/push.lua",
    "../ending/lua/dropped.lua",
    "lua/entries.lua",
    "lua/retry.lua"
);
static DISCARD: Script = script!(
    "../schedule/claim_marks.lua",
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "../ending/lua/end_job.lua",
    "lua/entries.lua",
    "lua/discard.lua"
);

/// After a kill, the claimed entries of the retry set come due this much later.
pub(super) const CLAIM_LIFE: Duration = Duration::from_secs(10);

/// What became of one entry.
#[derive(PartialEq)]
pub(super) enum Verdict {
    Done,
    /// It had left its set.
    Gone,
    /// The scheduler or another operator has claimed it.
    Held,
    /// It stays, with Redis's error if a key refused its push.
    Kept(Option<String>),
}

/// Keeps pollers and other operators from the entries. Returns the claim's score.
pub(super) fn claim(redis: &mut Socket, entries: &[Entry]) -> RedisResult<(Vec<Verdict>, Option<f64>)> {
    let Some(first) = entries.first() else { return Ok((Vec::new(), None)) };
    let mut script = call(&CLAIM, first.set, None);
    script.arg(CLAIM_LIFE.as_millis() as u64);
    entries.iter().for_each(|entry| _ = script.arg(&entry.bytes));
    script.invoke(redis).map(|(words, score)| (verdicts(words), score))
}

/// Replaces each entry with its writes, and ends the claim. One without writes stays as it was.
pub(super) fn retry(
    redis: &mut Socket,
    entries: &[Entry],
    writes: &[Vec<Write>],
    claim: Option<f64>,
) -> RedisResult<Vec<Verdict>> {
    let Some(first) = entries.first() else { return Ok(Vec::new()) };
    let (mut script, mut pushes) = (call(&RETRY, first.set, claim), Pushes::default());
    for (entry, writes) in entries.iter().zip(writes) {
        pushes.add(script.arg(&entry.bytes).arg(entry.score), writes);
    }
    pushes.declare_keys(&mut script);
    script.invoke(redis).map(verdicts)
}

/// Removes the entries, with all that waits for their jobs told so. It takes as many scripts as keep each one short.
pub(super) fn discard(redis: &mut Socket, entries: &[Entry], claim: Option<f64>) -> RedisResult<Vec<Verdict>> {
    let mut all = Vec::new();
    while let Some(rest @ [first, ..]) = entries.get(all.len()..) {
        let mut script = call(&DISCARD, first.set, claim);
        rest.iter().for_each(|entry| _ = script.arg(&entry.bytes));
        all.extend(verdicts(script.invoke(redis)?));
    }
    Ok(all)
}

fn call(script: &Script, set: Set, claim: Option<f64>) -> ScriptInvocation<'_> {
    let mut call = script.key(&[set.key(), keys::CLAIMS, keys::WITHDRAWN]);
    call.arg(claim.map(|score| score.to_string()).unwrap_or_default());
    call
}

fn verdicts(words: Vec<String>) -> Vec<Verdict> {
    let verdict = |word: String| match word.as_str() {
        "done" => Verdict::Done,
        "gone" => Verdict::Gone,
        "held" => Verdict::Held,
        "kept" => Verdict::Kept(None),
        _ => Verdict::Kept(Some(word)),
    };
    words.into_iter().map(verdict).collect()
}
