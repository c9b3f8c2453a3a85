//! `Sidekiq::Oxide::Batch`.
//!
//! A batch's jobs reach Redis through a fill (`lua/fill.lua`). Each job's progress is an effect of its settlement
//! (`lua/progress.lua`), and the script that notes it also queues the callbacks that are then due (`lua/events.lua`).

pub(crate) mod keys;

use std::time::Instant;

use redis::RedisResult;

use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::{Round, Routine};
use crate::core::runtime::diagnostics::Event;
use crate::core::store::{Socket, args, scripts};
use crate::core::working_set::{Effect, Part, Urgency, Value};

/// What it costs Redis to look at a batch, and perhaps queue its callbacks.
const STEPS_PER_BATCH: usize = 15;

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.chores.push(Box::new(Routine::OnSign(keys::BATCHES_TO_CANCEL, go_on_cancelling)));
    hooks.effects.push(("progress", progress));
    hooks.chores.push(Box::new(Routine::OnSign(keys::BATCH_FILLS, adopt_fills)));
    hooks.chores.push(Box::new(Routine::Tidying(expire)));
}

/// What the end of an attempt tells a batch: `job` or `callback`; the batch's id and the job's first jid, joined by a
/// colon; and `retrying`, `dead` or `succeeded`.
fn progress(values: &[Value]) -> Option<Part> {
    let [Value::Name(kind), Value::Text(member), Value::Name(state)] = values else { return None };
    let group = member.split(|byte| *byte == b':').next().map(Vec::from);
    let effect = Effect::new(kind, &**member, *state);
    Some(Part::Effect(Effect { urgency: Urgency::IfLast, steps: STEPS_PER_BATCH, group, ..effect }))
}

#[derive(Default)]
pub(crate) struct BatchCensus {
    pub open: u64,
    /// In seconds.
    pub oldest_age: Option<f64>,
    pub succeeded: u64,
    pub failed: u64,
}

pub(crate) fn census(redis: &mut Socket) -> RedisResult<BatchCensus> {
    let (open, oldest_age, totals): (_, _, [Option<u64>; 2]) = scripts::batch::CENSUS.invoke(redis, &args! {})?;
    let [succeeded, failed] = totals.map(Option::unwrap_or_default);
    Ok(BatchCensus { open, oldest_age, succeeded, failed })
}

/// Removes the batches whose time is up.
fn expire(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    loop {
        let (has_more, unfinished): (bool, Vec<String>) = scripts::batch::EXPIRE.invoke(redis, &args! {})?;
        if !unfinished.is_empty() {
            round.diagnostics.report(Event::Warn(format!(
                "Over 1,000 unfinished batches have made no progress for 30 days, so the oldest are removed: {}",
                unfinished.join(", ")
            )));
        }
        if !has_more || Instant::now() >= round.until {
            return Ok(());
        }
    }
}

/// Marks the rest of a tree, in case the process that cancelled its root has died.
fn go_on_cancelling(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    while scripts::batch::CANCEL.invoke(redis, &args! {})? && Instant::now() < round.until {}
    Ok(())
}

/// Carries on the fills of processes that have died.
fn adopt_fills(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    while scripts::batch::ADOPT_FILL.invoke(redis, &args! {})? && Instant::now() < round.until {}
    Ok(())
}
