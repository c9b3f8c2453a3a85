//! The name of a job in a working set, and the hash field that has it there.

use std::fmt::Write;

use super::{QueueId, Queues};

/// Names a job in the working set. The token keeps identical payloads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    pub token: u64,
    pub strikes: u32,
    pub queue: QueueId,
}

impl Ticket {
    /// Writes `token:strikes:queue` into a buffer that the caller reuses.
    pub fn field<'a>(&self, queues: &Queues, buffer: &'a mut String) -> &'a str {
        buffer.clear();
        // Writing to a String cannot fail.
        let _ = write!(buffer, "{}:{}:{}", self.token, self.strikes, queues.name(self.queue));
        buffer
    }
}

/// A field that has a job, in any process's working set.
pub(crate) struct JobField<'a> {
    pub text: &'a str,
    pub token: u64,
    pub strikes: u32,
    pub queue: &'a str,
}

/// The jobs among a working set's fields, which also have its epoch and its marks of started jobs.
pub(crate) fn job_fields(fields: &[String]) -> impl Iterator<Item = JobField<'_>> {
    fields.iter().filter_map(|text| {
        let mut parts = text.splitn(3, ':');
        let (token, strikes) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(JobField { text, token, strikes, queue: parts.next()? })
    })
}
