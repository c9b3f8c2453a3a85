//! Between fetched and running: whether a job runs, waits or is buried.
//!
//! A job is judged here by its strikes, and then by each feature's `Gate`, before Ruby parses the payload.

mod quarantine;

use std::sync::Arc;

pub(crate) use quarantine::{Neighbours, Quarantine, StruckJobs};

use crate::core::working_set::{Read, Start, Ticket};

/// A feature's say in whether a job runs. It is asked for every job, under the fetcher's lock, so it must be quick.
pub(crate) trait Gate: Send + Sync {
    /// Ruby's word for why the job must not run. The gate may take a mark of its own off the payload.
    fn stop(&self, payload: &mut Arc<Vec<u8>>) -> Option<&'static str>;
}

/// What a thread is to do with the job that it has taken, by its strikes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Run it.
    Run,
    /// Run it, and say when its payload has been parsed. One more strike buries it.
    LastAttempt,
    /// Bury it: it has more than `max_recoveries` strikes.
    Pill,
    /// Bury it without parsing it: reading it is what kills the process. Only its two ends are handed over.
    Unreadable,
}

impl Verdict {
    /// Ruby's word for it. It has none for a job that just runs.
    pub fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::Run => return None,
            Self::LastAttempt => "last_attempt",
            Self::Pill => "pill",
            Self::Unreadable => "unreadable",
        })
    }

    pub fn by_strikes(strikes: u32, max_recoveries: u32) -> Self {
        match strikes.checked_sub(max_recoveries) {
            None => Self::Run,
            Some(0) => Self::LastAttempt,
            Some(1) => Self::Pill,
            Some(_) => Self::Unreadable,
        }
    }

    /// What Redis must record before a struck job's payload is read.
    ///
    /// A crash cannot say which job caused it, so a struck job is struck again only if it had started. On the last
    /// attempt a crash counts twice until the payload has been parsed. That takes the job past `Pill`, whose burial
    /// would parse it again, to `Unreadable`.
    pub fn start(self, ticket: Ticket) -> Start {
        let (strikes_for_crash, read) = match self {
            Self::LastAttempt => (Some(2), Read::Payload),
            Self::Unreadable => (None, Read::Ends),
            _ => (Some(1), Read::Payload),
        };
        Start { strikes_for_crash, read, ..Start::new(ticket) }
    }
}
