//! Tells Redis that a job is about to start. A plain job does not, but a struck one does, and one for which a feature asks.

use std::sync::Arc;

use redis::RedisResult;

use super::{Effect, Ticket, WorkingSet};
use crate::core::store::{Script, Socket};
use crate::features::limits::wait_list_script;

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
            match &start.condition {
                None => script.arg(("", "", 0, false)),
                Some(Effect { kind: "slots", first, .. }) => script.arg(first).arg(("", 0, false)),
                Some(Effect { kind, first, second, .. }) => script.arg("").arg(first).arg(second).arg(*kind != "turn"),
            };
        }
        script.invoke(redis)
    }
}
