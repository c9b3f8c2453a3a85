//! How a feature keeps a record of every attempt, which no crash can leave behind the acks.

use std::sync::Arc;
use std::time::Duration;

use redis::{Pipeline, RedisResult, Value};

use crate::core::outcome::Outcome;
use crate::core::store::Socket;

/// An attempt that has just ended.
pub(crate) struct Attempt {
    /// `None` if a peer has recovered the job, or another fetcher took it.
    pub payload: Option<Arc<Vec<u8>>>,
    pub outcome: Outcome,
    /// How long it had its thread.
    pub duration: Duration,
    pub strikes: u32,
    /// The list whose slots it had.
    pub wait_list: Option<String>,
    /// What Ruby's features have said of it, as a JSON object.
    pub remarks: Option<Vec<u8>>,
}

/// Its command goes to Redis ahead of the acks of the attempts in it, and again after a lost reply.
pub(crate) trait Journal: Send + Sync {
    /// Runs under the GVL and the fetcher's lock.
    fn note(&self, attempt: Attempt);

    /// Adds one command for all that Redis has yet to confirm, or none.
    fn add_entry(&self, pipe: &mut Pipeline) -> RedisResult<()>;

    /// Takes that command's reply, which may be an error.
    fn confirm(&self, redis: &mut Socket, reply: Value) -> RedisResult<()>;
}

/// A journal's command at the head of a pipeline, until it has its reply.
pub(super) struct Entry<'a>(Option<&'a dyn Journal>);

impl<'a> Entry<'a> {
    pub fn add(journal: Option<&'a dyn Journal>, pipe: &mut Pipeline) -> RedisResult<Self> {
        journal.map(|journal| journal.add_entry(pipe)).transpose()?;
        Ok(Self(journal.filter(|_| !pipe.is_empty())))
    }

    /// For acks that have a round trip of their own.
    pub fn send_alone(&mut self, redis: &mut Socket, pipe: &mut Pipeline) -> RedisResult<()> {
        if self.0.is_some() {
            let replies: Vec<Value> = pipe.ignore_errors().query(redis)?;
            pipe.clear();
            self.confirm(redis, &mut replies.into_iter())?;
        }
        Ok(())
    }

    pub fn confirm(&mut self, redis: &mut Socket, replies: &mut impl Iterator<Item = Value>) -> RedisResult<()> {
        self.0.take().map_or(Ok(()), |journal| journal.confirm(redis, replies.next().unwrap_or(Value::Nil)))
    }
}
