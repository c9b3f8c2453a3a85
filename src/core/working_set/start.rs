//! Tells Redis that a job is about to start. A plain job does not, but a struck one does, and one for which a feature asks.

use std::sync::Arc;

use redis::RedisResult;

use super::{Effect, Ticket, WorkingSet};
use crate::core::store::{Argument, Socket, args, scripts};

/// What the job's thread needs of its payload, which is not fetched with a struck job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Read {
    Nothing,
    Payload,
    /// Its first and last few kilobytes, which name the job.
    Ends,
}

#[derive(Clone)]
pub(crate) struct Start {
    pub ticket: Ticket,
    /// What a crash costs the job from now on.
    pub strikes_for_crash: Option<u32>,
    /// What a crash returns to the queue from now on.
    pub replacement: Option<Arc<Vec<u8>>>,
    pub read: Read,
    /// For a feature's Lua, which may refuse the start.
    pub condition: Option<Effect>,
}

impl Start {
    pub fn new(ticket: Ticket) -> Self {
        Self { ticket, strikes_for_crash: None, replacement: None, read: Read::Nothing, condition: None }
    }
}

/// What was read, or `None` if the job must not start: a peer has recovered it, or its condition is not met.
pub(crate) type StartReply = Option<Vec<u8>>;

impl WorkingSet {
    /// `None` if the epoch is closed.
    pub(super) fn start(&self, redis: &mut Socket, starts: &[Start]) -> RedisResult<Option<Vec<StartReply>>> {
        if starts.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let jobs = Argument::list(starts.iter().map(|start| {
            let read = match start.read {
                Read::Nothing => None,
                Read::Payload => Some("payload"),
                Read::Ends => Some("ends"),
            };
            args! {
                field: self.field(start.ticket), strikes: start.strikes_for_crash, replacement: start.replacement.as_deref(),
                read, conditions: Argument::list(start.condition.iter().map(Effect::argument)),
            }
        }));
        let arguments = args! { working: &self.key, epoch: self.epoch, owner: &self.owner, rules: &*self.rules, jobs };
        scripts::working_set::START.invoke(redis, &arguments)
    }
}
