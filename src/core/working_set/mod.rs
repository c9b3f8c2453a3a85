//! A process's jobs in Redis: every command and script that moves them, and the ledger that mirrors them.
//!
//! A fetched job moves from its queue into this process's hash, the working set, and leaves it only by a settlement
//! or by recovery. So it is in some key at every instant.

mod effects;
mod journal;
mod ledger;
mod queues;
mod return_jobs;
mod settlement;
mod start;
mod take;
mod ticket;

use std::sync::Arc;
use std::time::Duration;

use redis::{RedisResult, Value as Reply};

pub(crate) use effects::{Destination, Effect, EffectKind, OWN_EFFECTS, PILL, Part, Urgency};
pub use effects::{Effects, Value};
pub(crate) use journal::{Attempt, Journal};
pub(crate) use ledger::{Ledger, Run};
pub(crate) use queues::{QueueId, Queues};
pub use return_jobs::ReturnedJob;
pub(crate) use return_jobs::{Cause, Returned, return_jobs};
pub(crate) use settlement::{Settled, Settlement};
pub(crate) use start::{Read, Start, StartReply};
pub(crate) use take::{Fetched, FromWaitLists, Left, TakeRequest, WaitListQuotas};
pub(crate) use ticket::{Ticket, job_fields};

use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{Socket, args, keys, scripts};

pub(crate) struct WorkingSet {
    owner: String,
    key: String,
    queues: Arc<Queues>,
    dead_set: DeadSetLimits,
    epoch: u64,
    /// The hash by which a script sorts jobs into wait lists. Empty in a process that sorts none.
    pub rules: Arc<str>,
}

/// What Redis had for this process when it registered.
pub(crate) struct Registration {
    pub had_lease: bool,
    pub epoch: u64,
    /// The epoch in which the working set was created. A later one than before means that it was gone in between.
    pub created: u64,
    /// When a peer last recovered this process, on Redis's clock.
    pub recovered_at: Option<f64>,
    pub tickets: Vec<Ticket>,
}

/// Redis's answer to [`WorkingSet::exchange`].
#[derive(Default)]
pub(crate) struct Replies {
    pub settled: Settled,
    /// One for each start.
    pub starts: Vec<StartReply>,
    /// One for each request.
    pub fetched: Vec<Vec<Fetched>>,
}

impl WorkingSet {
    pub fn new(owner: &str, queues: &Arc<Queues>, dead_set: DeadSetLimits) -> Self {
        let (key, rules) = (keys::working(owner), Arc::default());
        Self { owner: owner.to_owned(), key, queues: Arc::clone(queues), dead_set, epoch: 0, rules }
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// Takes the lease and opens a new epoch.
    pub fn register(&mut self, redis: &mut Socket, lease: Duration) -> RedisResult<Registration> {
        self.epoch += 1;
        let arguments = args! { working: &self.key, owner: &self.owner, lease, epoch: self.epoch };
        let (had_lease, created, recovered_at, fields): (_, _, _, Vec<String>) =
            scripts::working_set::REGISTER.invoke(redis, &arguments)?;
        let tickets = job_fields(&fields).filter_map(|job| {
            Some(Ticket { token: job.token, strikes: job.strikes, queue: self.queues.id(job.queue)? })
        });
        Ok(Registration { had_lease, epoch: self.epoch, created, recovered_at, tickets: tickets.collect() })
    }

    /// Puts back a job that Redis has lost from the working set, as in a failover or a restart.
    pub fn restore(&self, redis: &mut Socket, ticket: Ticket, payload: &[u8]) -> RedisResult<()> {
        let arguments = args! { working: &self.key, epoch: self.epoch, field: self.field(ticket), payload };
        scripts::working_set::RESTORE.invoke(redis, &arguments)
    }

    fn field(&self, ticket: Ticket) -> String {
        ticket.field(&self.queues, &mut String::new()).to_owned()
    }

    /// Applies the settlements, records the starts and takes what is requested. `None` if the epoch is closed.
    /// For plain jobs that is one round trip.
    pub fn exchange<'a>(
        &self,
        redis: &mut Socket,
        settlements: &[Settlement],
        starts: &[Start],
        requests: impl Iterator<Item = &'a TakeRequest>,
        journal: Option<&dyn Journal>,
    ) -> RedisResult<Option<Replies>> {
        let mut pipe = redis::pipe();
        let mut entry = journal::Entry::add(journal, &mut pipe)?;
        if settlements.iter().any(|settlement| settlement.effects.is_some()) {
            entry.send_alone(redis, &mut pipe)?;
        }
        let Some(settled) = self.settle(redis, settlements)? else { return Ok(None) };

        let before_acks = pipe.len();
        self.add_plain_acks(&mut pipe, settlements);
        let acks = pipe.len() - before_acks;
        let calls: Vec<_> = requests.map(|request| (request, self.take_call(request))).collect();
        for (_, (script, arguments)) in &calls {
            pipe.add_command(script.prepare(arguments)?);
        }
        let replies: Vec<Reply> = if pipe.is_empty() { Vec::new() } else { pipe.ignore_errors().query(redis)? };
        let mut replies = replies.into_iter();
        entry.confirm(redis, &mut replies)?;
        replies.by_ref().take(acks).try_for_each(|ack| ack.extract_error().map(drop))?;

        let mut fetched = Vec::new();
        for ((request, (script, arguments)), reply) in calls.iter().zip(replies) {
            let reply = match reply {
                // A pipeline does not load a script that Redis has forgotten, but a single call does.
                Reply::ServerError(error) if error.code() == "NOSCRIPT" => script.invoke(redis, arguments)?,
                reply => reply.extract_error().map_err(|error| script.located(error))?,
            };
            let Some(from_queues) = request.read(reply)? else { return Ok(None) };
            fetched.push(from_queues);
        }
        // Last, so that no job that has ended is still marked as started when one starts that may crash the process.
        Ok(self.start(redis, starts)?.map(|starts| Replies { settled, starts, fetched }))
    }
}
