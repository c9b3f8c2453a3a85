//! Moves jobs from their queues into the working set.

use std::time::Duration;

use redis::{ErrorKind, RedisResult, Value, from_redis_value};

use super::{QueueId, Ticket, WorkingSet};
use crate::core::store::{Argument, Script, args, keys, scripts};

/// What to ask of the queues in one script call.
pub(crate) struct TakeRequest {
    pub first_token: u64,
    pub jobs: usize,
    /// The script stops after the job that passes this many bytes.
    pub bytes: usize,
    /// Leave half of each queue to other processes.
    pub half: bool,
    /// The most to take from each queue. A quota of zero only looks.
    pub quotas: Vec<(QueueId, usize)>,
    /// `None` in a process that uses no wait lists.
    pub wait_lists: Option<WaitListQuotas>,
}

pub(crate) struct WaitListQuotas {
    /// The most to take from them in all.
    pub jobs: usize,
    /// How much of each queue's quota they get before its own jobs. They also get whatever those leave.
    pub first: Vec<usize>,
}

/// What one queue gave.
pub(crate) struct Fetched {
    pub queue: QueueId,
    pub left: Left,
    /// A struck job comes without its payload.
    pub jobs: Vec<(Ticket, Vec<u8>)>,
    /// `None` if they were not read.
    pub wait_lists: Option<FromWaitLists>,
}

/// What a fetch found in one queue's wait lists.
pub(crate) struct FromWaitLists {
    /// The jobs that came from one, each with its name.
    pub taken: Vec<(Ticket, String)>,
    /// Some job waits only for a thread.
    pub has_ready: bool,
    pub has_unsorted: bool,
    /// The fetch came short because its jobs have yet to be sorted into wait lists.
    pub awaits_sorter: bool,
    /// When a rate next has room.
    pub due_in: Option<Duration>,
}

/// What is left in a queue after a fetch.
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
    pub(super) fn take_call<'a>(&'a self, request: &TakeRequest) -> (&'static Script, Argument<'a>) {
        let TakeRequest { first_token: token, jobs: room, bytes: budget, half, ref quotas, ref wait_lists } = *request;
        let (working, epoch, key) = (&self.key, self.epoch, |queue| self.queues.key(queue));
        let Some(WaitListQuotas { jobs, first }) = wait_lists else {
            let queues = Argument::list(quotas.iter().map(|&(queue, quota)| args! { key: key(queue), quota }));
            return (&scripts::working_set::TAKE, args! { working, epoch, token, room, budget, half, queues });
        };
        let queues = quotas.iter().zip(first);
        let queues = queues.map(|(&(queue, quota), &for_wait_lists)| args! { key: key(queue), quota, for_wait_lists });
        // Older versions of Redis track the keys that a script declares, and not those that it reads.
        let signals = quotas.iter().flat_map(|&(queue, _)| keys::wait_list_signals(self.queues.name(queue)));
        let arguments = args! {
            working, epoch, token, room, budget, half, owner: &self.owner, rules: &*self.rules, wait_list_room: *jobs,
            queues: Argument::list(queues), other_keys: Argument::list(signals),
        };
        (&scripts::limits::TAKE, arguments)
    }
}

impl TakeRequest {
    /// Reads the script's reply, which is `None` if the epoch is closed.
    pub(super) fn read(&self, reply: Value) -> RedisResult<Option<Vec<Fetched>>> {
        let Some(replies) = from_redis_value::<Option<Vec<Vec<Value>>>>(reply)? else { return Ok(None) };
        let mut tokens = self.first_token..;
        let fetched = self.quotas.iter().zip(replies).map(|(&(queue, _), reply)| {
            let mut parts = reply.into_iter();
            let [left, jobs, wait_lists] = std::array::from_fn(|_| parts.next().unwrap_or(Value::Nil));
            let left = match left {
                Value::Int(count) => usize::try_from(count).map_or(Left::Unknown, Left::Jobs),
                error => Left::Unreadable(from_redis_value(error)?),
            };
            let jobs =
                jobs.into_sequence().unwrap_or_default().into_iter().zip(&mut tokens).map(|(job, token)| match job {
                    Value::BulkString(payload) => Ok((Ticket { token, queue, strikes: 0 }, payload)),
                    Value::Int(strikes) => Ok((Ticket { token, queue, strikes: strikes as u32 }, Vec::new())),
                    _ => Err((ErrorKind::Parse, "A fetch returned something that is not a job").into()),
                });
            let fetched = Fetched { queue, left, jobs: jobs.collect::<RedisResult<_>>()?, wait_lists: None };
            Ok(fetched.with_wait_lists(from_redis_value(wait_lists)?))
        });
        fetched.collect::<RedisResult<_>>().map(Some)
    }
}

impl Fetched {
    /// Takes the third part of the reply of `limits/lua/take.lua`.
    fn with_wait_lists(mut self, reply: Option<(Vec<String>, usize, bool, bool, i64)>) -> Self {
        let Some((lists, ready, has_unsorted, awaits_sorter, due_in)) = reply else { return self };
        let ready = ready.max(usize::from(due_in == 0));
        if let Left::Jobs(count) = &mut self.left {
            *count += ready;
        }
        let taken = self.jobs.iter().map(|(ticket, _)| *ticket).zip(lists).filter(|(_, list)| !list.is_empty());
        let due_in = u64::try_from(due_in).ok().filter(|due_in| *due_in > 0).map(Duration::from_millis);
        let (taken, has_ready) = (taken.collect(), ready > 0);
        self.wait_lists = Some(FromWaitLists { taken, has_ready, has_unsorted, awaits_sorter, due_in });
        self
    }
}
