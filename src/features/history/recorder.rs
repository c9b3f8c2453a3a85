//! Turns a worker's attempts into records, on the fetch thread, and sends them with each group of acks.

use parking_lot::Mutex;
use redis::{Pipeline, RedisResult, Value};

use super::filter::Filter;
use super::record;
use crate::core::runtime::{Waker, clock};
use crate::core::store::{Argument, Socket, args, scripts};
use crate::core::working_set::{Attempt, Journal};

pub(super) struct Recorder {
    filter: Filter,
    worker: String,
    keeper: Waker,
    /// Each with its time. No more jobs are fetched until these are sent, which bounds them.
    ended: Mutex<Vec<(Attempt, f64)>>,
    /// By lane. After a lost reply they are sent again, and a reader leaves out the repeats.
    unconfirmed: Mutex<[String; 2]>,
}

impl Recorder {
    pub fn new(filter: Filter, owner: &str, keeper: Waker) -> Self {
        let worker = owner.replace(char::is_control, " ");
        Self { filter, worker, keeper, ended: Mutex::default(), unconfirmed: Mutex::default() }
    }
}

impl Journal for Recorder {
    fn note(&self, attempt: Attempt) {
        self.ended.lock().push((attempt, clock::now()));
    }

    fn add_entry(&self, pipe: &mut Pipeline) -> RedisResult<()> {
        let (ended, mut lanes) = (std::mem::take(&mut *self.ended.lock()), self.unconfirmed.lock());
        for (attempt, at) in ended {
            record::write(&mut lanes, &attempt, (at * 1000.0) as u64, &self.worker, &self.filter);
        }
        if lanes.iter().any(|lines| !lines.is_empty()) {
            pipe.add_command(scripts::history::APPEND.prepare(&arguments(&lanes))?);
        }
        Ok(())
    }

    /// Records that Redis refuses, as it does when it is full, are given up. No job waits for the history.
    fn confirm(&self, redis: &mut Socket, reply: Value) -> RedisResult<()> {
        let mut lanes = self.unconfirmed.lock();
        let reply = match reply {
            Value::ServerError(error) if error.code() == "NOSCRIPT" => {
                scripts::history::APPEND.invoke(redis, &arguments(&lanes))
            }
            reply => Ok(reply),
        };
        match reply {
            Ok(Value::Int(1)) => self.keeper.wake(),
            Err(error) if error.code().is_none() => return Err(error),
            _ => {}
        }
        *lanes = Default::default();
        Ok(())
    }
}

fn arguments([usual, failed]: &[String; 2]) -> Argument<'_> {
    args! { usual, failed }
}
