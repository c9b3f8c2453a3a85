//! Where a job that has failed can be.

use std::collections::HashSet;
use std::sync::Arc;

use super::keys;
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::store::{Pool, paused};

#[derive(Clone)]
pub(super) enum Place {
    /// `retry` or `dead`; or `schedule`, where a retry waits for a limiter or a twin.
    Sorted(&'static str),
    Queued(Arc<List>),
    /// A worker's working set, by its key.
    Fetched(Arc<str>),
}

/// One of the lists of `queued/lua/lists.lua`.
pub(super) struct List {
    pub queue: Vec<u8>,
    pub kind: &'static str,
    pub name: Vec<u8>,
    pub key: Vec<u8>,
}

impl Place {
    pub fn is_for_failures(&self) -> bool {
        matches!(self, Self::Sorted(keys::RETRY | keys::DEAD))
    }
}

/// What is paused at one moment.
pub(super) struct Pauses {
    pub classes: HashSet<String>,
    pub queues: Vec<Vec<u8>>,
}

impl Pauses {
    pub fn read(pool: &Pool) -> Result<Self> {
        pool.run(|redis| {
            let classes = redis::cmd("SMEMBERS").arg(keys::PAUSED_CLASSES).query(redis)?;
            Ok(Self { classes, queues: paused::read(redis)?.unwrap_or_default() })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.queues.is_empty()
    }

    /// Whether the job cannot start from its queue.
    pub fn hold(&self, job: &Payload) -> bool {
        job.class().is_some_and(|class| self.classes.contains(&class))
            || job.get::<String>("queue").is_some_and(|queue| self.queues.contains(&queue.into_bytes()))
    }
}
