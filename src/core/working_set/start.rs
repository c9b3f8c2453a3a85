//! Tells Redis that a job is about to start. Only a struck job, one that must never run twice, or one that has yet
//! to get its slots pays for that.

use std::sync::Arc;

use redis::RedisResult;

use super::{Ticket, WorkingSet};
use crate::core::store::{Script, Socket};
use crate::features::limits::wait_list_script;
use crate::features::unique::Turn;

static START: Script =
    wait_list_script!("../../features/unique/lock.lua", "../../features/unique/turn.lua", "lua/start.lua");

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
    /// The wait list whose slots it needs.
    pub wait_list: Option<String>,
    pub turn: Option<Turn>,
}

impl Start {
    pub fn new(ticket: Ticket) -> Self {
        Self { ticket, strikes_for_crash: None, replacement: None, read: Read::Nothing, wait_list: None, turn: None }
    }
}

/// What was read, or `None` if the job must not start: a peer has recovered it, or it cannot have its slots or turn.
pub(crate) type StartReply = Option<Vec<u8>>;

impl WorkingSet {
    /// `None` if the epoch is closed.
    pub(super) fn start(&self, redis: &mut Socket, starts: &[Start]) -> RedisResult<Option<Vec<StartReply>>> {
        if starts.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let (mut script, mut field) = (START.key(&self.key), String::new());
        script.arg(self.epoch).arg(&self.owner).arg(&*self.rules);
        for start in starts {
            script.arg(start.ticket.field(&self.queues, &mut field));
            script.arg(start.strikes_for_crash.map(|strikes| strikes.to_string()).unwrap_or_default());
            script.arg(start.replacement.as_ref().map_or(&[][..], |payload| payload));
            script.arg(match start.read {
                Read::Nothing => "",
                Read::Payload => "payload",
                Read::Ends => "ends",
            });
            script.arg(start.wait_list.as_deref().unwrap_or_default());
            let turn =
                start.turn.as_ref().map(|Turn { lock, ends_lock }| (&*lock.name, lock.milliseconds(), *ends_lock));
            script.arg(turn.unwrap_or_default());
        }
        script.invoke(redis)
    }
}
