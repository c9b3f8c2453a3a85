//! `Sidekiq::Oxide::Batch`.
//!
//! A batch's jobs reach Redis through a fill (`lua/fill.lua`). Each job's progress is an effect of its settlement
//! (`lua/progress.lua`), and the script that notes it also queues the callbacks that are then due (`lua/events.lua`).

pub(crate) mod keys;

use std::time::Instant;

use redis::RedisResult;

use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Script, Socket, script};

/// Joins the files that keep a batch, and then the named ones.
macro_rules! batch_source {
    ($($file:literal),+) => {
        concat!(
            include_str!("lua/batch.lua"),
            include_str!("lua/events.lua"),
            include_str!("lua/progress.lua"),
            $(include_str!($file)),+
        )
    };
}

/// A request of a process that fills a batch. Ruby sends it on Sidekiq's own connection, as it would the jobs. It has no
/// prelude, so a full Redis refuses it as it does any push.
pub const FILL_SCRIPT: &str = batch_source!(
    "lua/part_arguments.lua",
    "../unique/lock.lua",
    "../../core/push/push.lua",
    "lua/fill.lua",
    "lua/send_fill.lua"
);

/// Any other change that the app makes. Ruby sends it in the same way.
pub const EDIT_SCRIPT: &str = batch_source!("lua/removal.lua", "lua/edit.lua");

static ADOPT_FILL: Script = script!(
    "lua/batch.lua",
    "lua/events.lua",
    "lua/progress.lua",
    "lua/part_arguments.lua",
    "../unique/lock.lua",
    "../../core/push/push.lua",
    "lua/fill.lua",
    "lua/adopt_fill.lua"
);
static EXPIRE: Script =
    script!("lua/batch.lua", "lua/events.lua", "lua/progress.lua", "lua/removal.lua", "lua/expire.lua");
static CENSUS: Script = script!("lua/batch.lua", "lua/events.lua", "lua/census.lua");

/// What the end of an attempt tells a batch.
#[derive(Clone)]
pub struct Progress {
    /// `job` or `callback`.
    pub kind: &'static str,
    /// The batch's id and the job's first jid, joined by a colon.
    pub member: String,
    /// `retrying`, `dead` or `succeeded`.
    pub state: &'static str,
}

impl Progress {
    pub(crate) fn bid(&self) -> &str {
        self.member.split(':').next().unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Census {
    pub open: u64,
    /// In seconds.
    pub oldest_age: Option<f64>,
    pub succeeded: u64,
    pub failed: u64,
}

pub(crate) fn census(redis: &mut Socket) -> RedisResult<Census> {
    let (open, oldest_age, totals): (_, _, [Option<u64>; 2]) = CENSUS.key(&keys::BATCH_SUMMARIES).invoke(redis)?;
    let [succeeded, failed] = totals.map(Option::unwrap_or_default);
    Ok(Census { open, oldest_age, succeeded, failed })
}

/// Removes the batches whose time is up. What is left at `until` waits for the next call.
pub(crate) fn expire(redis: &mut Socket, until: Instant, diagnostics: &Diagnostics) -> RedisResult<()> {
    loop {
        let (has_more, unfinished): (bool, Vec<String>) = EXPIRE.key(&keys::BATCH_EXPIRIES).invoke(redis)?;
        if !unfinished.is_empty() {
            diagnostics.report(Event::Warn(format!(
                "Over 1,000 unfinished batches have made no progress for 30 days, so the oldest are removed: {}",
                unfinished.join(", ")
            )));
        }
        if !has_more || Instant::now() >= until {
            return Ok(());
        }
    }
}

/// Carries on the fills of processes that have died. What is left at `until` waits for the next call.
pub(crate) fn adopt_fills(redis: &mut Socket, until: Instant) -> RedisResult<()> {
    while ADOPT_FILL.key(keys::BATCH_FILLS).invoke(redis)? && Instant::now() < until {}
    Ok(())
}
