//! What an operator does to an entry, from a process that has no schedule file.

use serde::{Deserialize, Serialize};

use super::liveness::Liveness;
use crate::core::error::Result;
use crate::core::store::{Pool, args, scripts};

/// What an operator can ask for.
#[derive(Clone, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ControlAction {
    /// No occurrence runs until the entry is enabled, and those that wait to be pushed are dropped.
    Disable,
    /// Undoes `Disable`, from the next occurrence on. It does not overrule the file.
    Enable,
    /// Leaves one run for the next poller that ticks, unless one is waiting already.
    Run {
        /// Names the drawing of the page that the request comes from.
        form: Option<String>,
        /// The entry's `run_requests` on that page.
        requests_seen: Option<u64>,
    },
}

/// What came of an action.
#[derive(Serialize)]
pub struct ControlReply {
    /// One of the words that `control.lua` returns.
    pub outcome: String,
    /// How many runs were waiting to be pushed, and now will not be.
    pub dropped: u64,
    /// Whether some process polls the entry's file.
    pub poller_alive: bool,
}

/// `None` if no process has registered such an entry.
pub fn apply(pool: &Pool, name: &str, action: ControlAction) -> Result<Option<ControlReply>> {
    let (action, form, requests_seen) = match action {
        ControlAction::Disable => ("disable", None, None),
        ControlAction::Enable => ("enable", None, None),
        ControlAction::Run { form, requests_seen } => ("run", form, requests_seen),
    };
    pool.run(|redis| {
        let liveness = Liveness::read(redis)?;
        let reply: Option<(String, u64, Vec<String>)> = scripts::cron::CONTROL
            .invoke(redis, &args! { now: liveness.now, name, action, form: form.as_ref(), requests_seen })?;
        Ok(reply.map(|(outcome, dropped, files)| ControlReply {
            outcome,
            dropped,
            poller_alive: files.iter().any(|file| liveness.has_poller(file)),
        }))
    })
}
