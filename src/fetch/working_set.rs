//! A process's jobs in Redis: every command and script that touches them.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use redis::{RedisResult, Value, from_redis_value};

use super::ledger::{Fate, Settlement, Ticket};
use super::queues::{QueueId, Queues};
use crate::store::{Script, keys, script};

static REGISTER: Script = script!("lua/register.lua");
static TAKE: Script = script!("lua/take.lua");
static SETTLE: Script = script!("lua/give_back.lua", "lua/settle.lua");
static RELEASE: Script = script!("lua/give_back.lua", "lua/release.lua");

/// What to ask of the queues in one script call.
pub(super) struct Request {
    pub first_token: u64,
    pub jobs: usize,
    /// The script stops after the job that passes this many bytes.
    pub bytes: usize,
    /// The most to take from each queue. A quota of zero only looks.
    pub quotas: Vec<(QueueId, usize)>,
}

/// What one queue gave.
pub(super) struct Fetched {
    pub queue: QueueId,
    pub has_more: bool,
    pub jobs: Vec<(Ticket, Vec<u8>)>,
}

pub(super) struct WorkingSet {
    owner: String,
    key: String,
    queues: Arc<Queues>,
    epoch: u64,
}

impl WorkingSet {
    pub fn new(owner: &str, queues: &Arc<Queues>) -> Self {
        Self { owner: owner.to_owned(), key: keys::working(owner), queues: Arc::clone(queues), epoch: 0 }
    }

    /// Opens a new epoch. Says whether the lease had survived, and which jobs Redis holds.
    pub fn register(&mut self, redis: &mut redis::Connection, lease: Duration) -> RedisResult<(bool, Vec<Ticket>)> {
        self.epoch += 1;
        let mut script = REGISTER.key(keys::LEASES);
        script.key(&self.key).arg(&self.owner).arg(lease.as_millis() as u64).arg(self.epoch);
        let (survived, fields): (bool, Vec<String>) = script.invoke(redis)?;
        let tickets = fields
            .iter()
            .filter_map(|field| parse(field))
            .filter_map(|(token, strikes, queue)| Some(Ticket { token, strikes, queue: self.queues.id(queue)? }));
        Ok((survived, tickets.collect()))
    }

    /// Applies the settlements, then takes what is requested. `None` if the epoch is closed.
    pub fn exchange(
        &self,
        redis: &mut redis::Connection,
        settlements: &[Settlement],
        request: Option<&Request>,
    ) -> RedisResult<Option<Vec<Fetched>>> {
        self.settle_all_but_acks(redis, settlements)?;
        let mut pipe = redis::pipe();
        self.add_acks(&mut pipe, settlements);
        let Some(request) = request else {
            if !pipe.is_empty() {
                pipe.exec(redis)?;
            }
            return Ok(Some(Vec::new()));
        };
        let mut script = TAKE.key(&self.key);
        script.key(keys::STRIKES).arg(self.epoch).arg(request.first_token).arg(request.jobs).arg(request.bytes);
        for &(queue, quota) in &request.quotas {
            script.key(self.queues.key(queue)).arg(quota);
        }
        let mut replies: Vec<Value> = pipe.invoke_script(&script).ignore_errors().query(redis)?;
        let reply = match replies.pop().unwrap_or(Value::Nil) {
            Value::ServerError(error) if error.code() == "NOSCRIPT" => script.invoke(redis)?,
            reply => reply.extract_error()?,
        };
        replies.into_iter().try_for_each(|ack| ack.extract_error().map(drop))?;
        Ok(from_redis_value::<Option<Vec<QueueReply>>>(reply)?.map(|replies| fetched(request, replies)))
    }

    fn settle_all_but_acks(&self, redis: &mut redis::Connection, settlements: &[Settlement]) -> RedisResult<()> {
        let mut settlements: Vec<_> = settlements.iter().filter(|settlement| settlement.fate != Fate::Ack).collect();
        if settlements.is_empty() {
            return Ok(());
        }
        // Newest first, so that the oldest ends up at the very front.
        settlements.sort_by_key(|settlement| std::cmp::Reverse(settlement.ticket.token));
        let queues: BTreeSet<_> =
            settlements.iter().map(|settlement| self.queues.key(settlement.ticket.queue)).collect();
        let mut script = SETTLE.key(&self.key);
        script.key(keys::STRIKES).key(queues);
        let mut field = Vec::new();
        for Settlement { ticket, fate } in settlements {
            let fate = match fate {
                Fate::Started => "started",
                Fate::Stopped => "stopped",
                Fate::Back => "back",
                Fate::Front | Fate::Ack => "front",
            };
            script.arg(fate).arg(self.field(ticket, &mut field));
        }
        script.invoke(redis)
    }

    /// Acks need no script, and a plain HDEL costs Redis far less.
    fn add_acks(&self, pipe: &mut redis::Pipeline, settlements: &[Settlement]) {
        let mut acks = settlements.iter().filter(|settlement| settlement.fate == Fate::Ack).peekable();
        if acks.peek().is_some() {
            pipe.cmd("HDEL").arg(&self.key);
        }
        let mut field = Vec::new();
        for Settlement { ticket, .. } in acks {
            pipe.arg(self.field(ticket, &mut field));
            if ticket.strikes > 0 {
                pipe.arg(format!("started:{}", ticket.token));
            }
        }
    }

    fn field<'a>(&self, ticket: &Ticket, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.clear();
        // Writing to a Vec cannot fail.
        let _ = write!(buffer, "{}:{}:{}", ticket.token, ticket.strikes, self.queues.name(ticket.queue));
        buffer
    }

    /// Returns whatever is left, with no strike, and gives up the lease.
    pub fn close(&self, redis: &mut redis::Connection) -> RedisResult<usize> {
        let queues = self.queues.ids().map(|queue| self.queues.key(queue).to_owned()).collect();
        Ok(release(redis, &self.owner, queues, None, false)?.map_or(0, |payloads| payloads.len()))
    }
}

type QueueReply = (bool, Vec<Vec<u8>>, Vec<(usize, u32)>);

fn fetched(request: &Request, replies: Vec<QueueReply>) -> Vec<Fetched> {
    let mut tokens = request.first_token..;
    let fetched = request.quotas.iter().zip(replies).map(|(&(queue, _), (has_more, payloads, struck))| {
        let struck: HashMap<_, _> = struck.into_iter().collect();
        let jobs = payloads.into_iter().enumerate().zip(&mut tokens).map(|((position, payload), token)| {
            (Ticket { token, queue, strikes: struck.get(&position).copied().unwrap_or(0) }, payload)
        });
        Fetched { queue, has_more, jobs: jobs.collect() }
    });
    fetched.collect()
}

fn parse(field: &str) -> Option<(u64, u32, &str)> {
    let mut parts = field.splitn(3, ':');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?))
}

/// The queue of each job among a working set's fields.
pub(crate) fn queues_of(fields: &[String]) -> impl Iterator<Item = &str> {
    fields.iter().filter_map(|field| parse(field)).map(|(_, _, queue)| queue)
}

/// Returns an owner's jobs and removes its keys; with `lapsed_before`, only if its lease ended earlier.
pub(crate) fn release(
    redis: &mut redis::Connection,
    owner: &str,
    queue_keys: BTreeSet<String>,
    lapsed_before: Option<u64>,
    crashed: bool,
) -> RedisResult<Option<Vec<Vec<u8>>>> {
    let mut script = RELEASE.key(keys::working(owner));
    script.key(&[keys::STRIKES, keys::LEASES, keys::PROCESSES, keys::PULSE, keys::QUEUES]).key(queue_keys);
    script.arg(owner).arg(lapsed_before.map(|time| time.to_string()).unwrap_or_default()).arg(crashed).invoke(redis)
}
