//! Tells Redis that a job is about to start. Only a struck job, or one that must never run twice, pays for that.

use std::sync::Arc;

use redis::RedisResult;

use super::{Ticket, WorkingSet};
use crate::store::{Script, Socket, script};

static START: Script = script!("lua/start.lua");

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
}

/// What was read, or `None` if a peer has recovered the job, which then must not start here.
pub(crate) type StartReply = Option<Vec<u8>>;

impl WorkingSet {
    /// `None` if the epoch is closed.
    pub(super) fn start(&self, redis: &mut Socket, starts: &[Start]) -> RedisResult<Option<Vec<StartReply>>> {
        if starts.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let (mut script, mut field) = (START.key(&self.key), String::new());
        script.arg(self.epoch);
        for start in starts {
            script.arg(start.ticket.field(&self.queues, &mut field));
            script.arg(start.strikes_for_crash.map(|strikes| strikes.to_string()).unwrap_or_default());
            script.arg(start.replacement.as_ref().map_or(&[][..], |payload| payload));
            script.arg(match start.read {
                Read::Nothing => "",
                Read::Payload => "payload",
                Read::Ends => "ends",
            });
        }
        script.invoke(redis)
    }
}
