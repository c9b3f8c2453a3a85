//! A short list of recent recoveries and pills, for the Web UI and the command.

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use crate::core::runtime::{clock, readable};
use crate::core::store;
use crate::core::store::{Socket, keys};
use crate::core::working_set::ReturnedJob;

/// `incidents.lua` records pills, with the same limits.
const KEPT: usize = 50;
const KEPT_SECONDS: u64 = 7 * 24 * 3600;
/// In a record, and in the log.
const JOBS_LISTED: usize = 100;
/// Log collectors cut long lines.
const JOBS_PER_LINE: usize = 25;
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
        /// The ids of the first few. A record that version 0.1.0 stored has only these.
        jids: Vec<String>,
        /// The oldest of them, up to a limit.
        #[serde(default)]
        jobs: Vec<ReturnedJob>,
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
    pub(crate) fn recovery(process: &str, jobs: &[ReturnedJob]) -> Self {
        Self::Recovery {
            at: clock::now(),
            process: process.to_owned(),
            count: jobs.len(),
            jids: jobs.iter().take(JIDS_KEPT).map(ReturnedJob::printable_jid).collect(),
            jobs: jobs.iter().take(JOBS_LISTED).cloned().collect(),
        }
    }
}

/// The lines for the log.
pub(super) fn describe_recovery(owner: &str, jobs: &[ReturnedJob]) -> Vec<String> {
    let (listed, others) = jobs.split_at(jobs.len().min(JOBS_LISTED));
    let lines = listed.chunks(JOBS_PER_LINE).enumerate().map(|(index, part)| {
        let part = part.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match index {
            0 => format!("Recovered {} from dead process {owner}: {part}", readable::count(jobs.len(), "job")),
            _ => format!("Also recovered from {owner}: {part}"),
        }
    });
    let mut lines: Vec<_> = lines.collect();
    if let Some(last) = lines.last_mut().filter(|_| !others.is_empty()) {
        *last += &format!(" and {} more", others.len());
    }
    lines
}

/// Newest first.
pub(crate) fn read(redis: &mut Socket) -> RedisResult<Vec<Incident>> {
    let mut incidents = store::history::read(redis, keys::INCIDENTS)?;
    for incident in &mut incidents {
        if let Incident::Recovery { jids, jobs, .. } = incident
            && jobs.is_empty()
        {
            jobs.extend(jids.iter().map(|jid| ReturnedJob { jid: Some(jid.clone()), ..ReturnedJob::default() }));
        }
    }
    Ok(incidents)
}

pub(super) fn record(redis: &mut Socket, incident: &Incident) -> RedisResult<()> {
    store::history::append(redis, keys::INCIDENTS, incident, KEPT, KEPT_SECONDS)
}
