//! The start of a job that must not be repeated, such as one with `rerun: false` or a batch's callback.
//!
//! It starts only once the master that the sentinels name, and its replicas, have it in this worker's working set.
//! `start.lua` says what happens otherwise. No thread waits for an old master to be demoted: the jobs that clients go
//! on pushing there would be lost meanwhile.

use redis::{RedisResult, Value as Reply};

use super::prober::LONGEST_WAIT;
use super::{Fate, Replicas, View, keys};
use crate::core::error::Result;
use crate::core::fetch::Fetcher;
use crate::core::hooks::Hooks;
use crate::core::runtime::Waker;
use crate::core::store::{Argument, Connection, Pool, Socket, args, scripts};
use crate::core::working_set::{Destination, Part};

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.effects.push(("superseded", |_| Some(Part::Destination(Destination::Other("superseded", 0.0, Vec::new())))));
}

/// A job that a thread has taken.
pub struct Candidate {
    /// The worker's identity.
    pub owner: String,
    /// The job's name in the working set.
    pub token: u64,
    /// False if its master has refused to record the start.
    pub is_recorded: bool,
    /// For a job that starts only once: its jid, the name of this copy, and its payload as it was fetched.
    pub once: Option<(String, String, Vec<u8>)>,
}

/// Whether the job may start.
#[derive(Clone, Copy, Default)]
pub enum Start {
    /// It may.
    Now,
    /// It is given back, as after any start that Redis refuses.
    #[default]
    Refused,
    /// The master has another copy, or is sure to make one, so this one is dropped.
    Superseded,
}

impl Start {
    /// Ruby's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Now => "now",
            Self::Refused => "refused",
            Self::Superseded => "superseded",
        }
    }
}

impl Replicas {
    /// Sleeps until it is known whether the job may start. `None` if the waker was interrupted first.
    pub fn await_start(&self, fetcher: &Fetcher, job: &Candidate, waker: &Waker) -> Option<Start> {
        let unguarded = if job.is_recorded { Start::Now } else { Start::Refused };
        let mut is_thorough = false;
        while !waker.interrupted() {
            if self.is_idle() || !(job.is_recorded || is_restored(fetcher, job)) {
                return Some(unguarded);
            }
            match self.ask(fetcher, job, is_thorough) {
                Ok(None) => return Some(unguarded),
                Ok(Some((answer, receipt))) => match answer.as_str() {
                    // The fetch thread has put it back meanwhile, so its being there proves nothing.
                    "present" if is_restored(fetcher, job) => return Some(Start::Refused),
                    "present" if self.await_receipt(&receipt, waker)? == Fate::Safe => {
                        fetcher.remember_settlement(job.token);
                        return Some(Start::Now);
                    }
                    "superseded" => return Some(Start::Superseded),
                    "stranger" => return Some(Start::Refused),
                    _ => {}
                },
                Err(_) if !self.are_expected() => return Some(unguarded),
                Err(_) => waker.pause(LONGEST_WAIT),
            }
            is_thorough = true;
        }
        None
    }

    /// A thorough question goes to the master that the sentinels name now, and carries the payload.
    fn ask(&self, fetcher: &Fetcher, job: &Candidate, is_thorough: bool) -> Result<Option<(String, View)>> {
        let found = fetcher.runs(|run| (run.ticket.token == job.token).then(|| (run.ticket, run.payload.clone())));
        let Some((ticket, Some(marked))) = found.into_iter().next() else {
            return Ok(Some(("stranger".to_owned(), View::default())));
        };
        let (working, field) =
            (keys::working(&job.owner), ticket.field(&fetcher.queues, &mut String::new()).to_owned());
        let once = job.once.as_ref();
        let arguments = args! {
            working: &working, field, owner: &job.owner, is_thorough, is_restored: is_restored(fetcher, job),
            jid: once.map(|(jid, ..)| jid), copy: once.map(|(_, copy, _)| copy),
            unmarked: once.filter(|_| is_thorough).map(|(.., payload)| payload),
            marked: once.filter(|_| is_thorough).map(|_| &*marked),
        };
        if !is_thorough {
            let pool = self.pool.get_or_init(|| Pool::new(self.store.clone()));
            return pool.run(|redis| self.run_script(redis, &arguments));
        }
        let mut connection = Connection::new(None, &self.store);
        connection.relocate();
        connection.run(|redis| self.run_script(redis, &arguments))
    }

    fn run_script(&self, redis: &mut Socket, arguments: &Argument) -> RedisResult<Option<(String, View)>> {
        let script = &scripts::replicas::START;
        if self.are_expected() {
            let mut pipe = redis::pipe();
            pipe.add_command(script.prepare(arguments)?).cmd("INFO").arg("replication");
            if let [Reply::BulkString(answer), info] = &pipe.ignore_errors().query::<Vec<Reply>>(redis)?[..] {
                let receipt = self.read_receipt(&redis::from_redis_value_ref::<String>(info).unwrap_or_default());
                return Ok(receipt.map(|receipt| (String::from_utf8_lossy(answer).into_owned(), receipt)));
            }
        }
        // A master that has no replicas gets no script. And a pipeline does not load one that Redis has forgotten.
        if self.receipt(redis)?.is_none() {
            return Ok(None);
        }
        let answer = script.invoke(redis, arguments)?;
        Ok(self.receipt(redis)?.map(|receipt| (answer, receipt)))
    }
}

fn is_restored(fetcher: &Fetcher, job: &Candidate) -> bool {
    !fetcher.runs(|run| (run.ticket.token == job.token && run.is_restored).then_some(())).is_empty()
}
