//! Moves jobs from their queues into the working set.

use redis::{ErrorKind, RedisResult, ScriptInvocation, Value, from_redis_value};

use super::{QueueId, Ticket, WorkingSet};
use crate::store::{Script, keys, script};

static TAKE: Script = script!("lua/take.lua");

/// What to ask of the queues in one script call.
pub(crate) struct Request {
    pub first_token: u64,
    pub jobs: usize,
    /// The script stops after the job that passes this many bytes.
    pub bytes: usize,
    /// Leave half of each queue to other processes.
    pub half: bool,
    /// The most to take from each queue. A quota of zero only looks.
    pub quotas: Vec<(QueueId, usize)>,
}

/// What one queue gave.
pub(crate) struct Fetched {
    pub queue: QueueId,
    pub left: Left,
    /// A struck job comes without its payload.
    pub jobs: Vec<(Ticket, Vec<u8>)>,
}

/// What a queue holds after a fetch.
#[derive(PartialEq)]
pub(crate) enum Left {
    Jobs(usize),
    /// The batch was full before this queue's turn.
    Unknown,
    /// Its key is not a list, and this is Redis's error.
    Unreadable(String),
}

impl Left {
    pub fn may_be_more(&self) -> bool {
        matches!(self, Self::Unknown | Self::Jobs(1..))
    }

    pub fn count(&self) -> usize {
        if let Self::Jobs(count) = self { *count } else { 0 }
    }
}

impl WorkingSet {
    pub(super) fn take_script(&self, request: &Request) -> ScriptInvocation<'static> {
        let mut script = TAKE.key(&self.key);
        script.key(keys::STRIKES).arg(self.epoch).arg(request.first_token).arg(request.jobs).arg(request.bytes);
        script.arg(request.half);
        for &(queue, quota) in &request.quotas {
            script.key(self.queues.key(queue)).arg(quota);
        }
        script
    }
}

impl Request {
    /// Reads the script's reply, which is `None` if the epoch is closed.
    pub(super) fn read(&self, reply: Value) -> RedisResult<Option<Vec<Fetched>>> {
        let Some(replies) = from_redis_value::<Option<Vec<(Value, Vec<Value>)>>>(reply)? else { return Ok(None) };
        let mut tokens = self.first_token..;
        let fetched = self.quotas.iter().zip(replies).map(|(&(queue, _), (left, jobs))| {
            let left = match left {
                Value::Int(count) => usize::try_from(count).map_or(Left::Unknown, Left::Jobs),
                error => Left::Unreadable(from_redis_value(error)?),
            };
            let jobs = jobs.into_iter().zip(&mut tokens).map(|(job, token)| match job {
                Value::BulkString(payload) => Ok((Ticket { token, queue, strikes: 0 }, payload)),
                Value::Int(strikes) => Ok((Ticket { token, queue, strikes: strikes as u32 }, Vec::new())),
                _ => Err((ErrorKind::Parse, "A fetch returned something that is not a job").into()),
            });
            Ok(Fetched { queue, left, jobs: jobs.collect::<RedisResult<_>>()? })
        });
        fetched.collect::<RedisResult<_>>().map(Some)
    }
}
