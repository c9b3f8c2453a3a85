//! Between fetched and running: whether a job runs, waits or is buried.
//!
//! Strikes, cancellations and the mark of `rerun: false` are judged here before Ruby parses the payload. Expiry needs
//! the job's fields, so that gate is a link of the middleware chain. Limits and paused classes are judged by the fetch
//! itself; see [`crate::features::limits`].

mod quarantine;

pub(crate) use quarantine::{Neighbours, Quarantine, StruckJobs};

use crate::core::working_set::{Read, Start, Ticket};

/// What a thread is to do with the job that it has taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Run it.
    Run,
    /// Run it, and say when its payload has been parsed. One more strike buries it.
    LastAttempt,
    /// Bury it: it has more than `max_recoveries` strikes.
    Pill,
    /// Bury it without parsing it: reading it is what kills the process. Only its two ends are handed over.
    Unreadable,
    /// Bury it: it has `rerun: false`, and had started before.
    Interrupted,
    /// Drop it: it has been cancelled.
    Cancelled,
}

impl Verdict {
    /// Ruby's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::LastAttempt => "last_attempt",
            Self::Pill => "pill",
            Self::Unreadable => "unreadable",
            Self::Interrupted => "interrupted",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn by_strikes(strikes: u32, max_recoveries: u32) -> Self {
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
    pub(crate) fn start(self, ticket: Ticket) -> Start {
        let (strikes_for_crash, read) = match self {
            Self::LastAttempt => (Some(2), Read::Payload),
            Self::Unreadable => (None, Read::Ends),
            _ => (Some(1), Read::Payload),
        };
        Start { strikes_for_crash, read, ..Start::new(ticket) }
    }
}
