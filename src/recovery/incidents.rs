//! A short list of recent recoveries and pills, for the Web UI.

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use crate::runtime::clock;
use crate::store::{self, Socket, keys};

/// `settle.lua` records pills, with the same limits.
const KEPT: usize = 50;
const KEPT_SECONDS: u64 = 7 * 24 * 3600;
const JIDS_KEPT: usize = 10;

/// Something that a crash left behind. Times are seconds since the epoch.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Incident {
    /// A dead process's jobs went back to their queues.
    Recovery {
        /// When.
        at: f64,
        /// The dead process's identity.
        process: String,
        /// How many jobs.
        count: usize,
        /// The first few of them.
        jids: Vec<String>,
    },
    /// A job was interrupted too often.
    Pill {
        /// When; also its score in the dead set.
        at: f64,
        /// The job's class.
        class: String,
        /// The job's id.
        jid: String,
        /// False if it asked not to be kept in the dead set.
        kept: bool,
    },
}

impl Incident {
    pub(crate) fn recovery(process: &str, jids: &[String]) -> Self {
        let first = jids.iter().take(JIDS_KEPT).cloned().collect();
        Self::Recovery { at: clock::now(), process: process.to_owned(), count: jids.len(), jids: first }
    }
}

/// When a peer last recovered this process's jobs, if that is still listed.
pub(crate) fn last_recovery_of(redis: &mut Socket, owner: &str) -> RedisResult<Option<f64>> {
    let incidents = store::history::read(redis, keys::INCIDENTS)?;
    Ok(incidents.into_iter().find_map(|incident| match incident {
        Incident::Recovery { at, process, .. } if process == owner => Some(at),
        _ => None,
    }))
}

pub(super) fn record(redis: &mut Socket, incident: &Incident) -> RedisResult<()> {
    store::history::append(redis, keys::INCIDENTS, incident, KEPT, KEPT_SECONDS)
}
