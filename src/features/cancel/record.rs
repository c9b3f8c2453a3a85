//! Keeps a worker's copy of the record of cancellations up to date, and stops the jobs in it from starting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use redis::{Pipeline, RedisResult, Value, from_redis_value};

use super::{Cancellations, LIFE, keys};
use crate::core::admission::Gate;
use crate::core::fetch::{Fetcher, Follower, Haste};
use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::Routine;
use crate::core::runtime::Waker;

#[derive(Default)]
pub(crate) struct Record {
    pub cancellations: Mutex<Cancellations>,
    /// Set, and the waker woken, for whoever stops the jobs that are running already.
    pub has_news: AtomicBool,
    pub waker: Waker,
}

pub(crate) fn attach(hooks: &mut Hooks) -> Arc<Record> {
    let record = Arc::<Record>::default();
    hooks.gates.push(record.clone());
    hooks.followers.push(Box::new(Reader { record: Arc::clone(&record), last_score: 0 }));
    hooks.followers.push(Box::new(super::batches::Reader::new(&record)));
    hooks.chores.push(Box::new(Routine::Tidying(|redis, round| {
        let oldest = round.now.saturating_sub(LIFE).as_micros() as u64;
        redis::pipe().zrembyscore(keys::CANCELLED, "-inf", oldest).ignore_errors().exec(redis)
    })));
    record
}

impl Record {
    pub fn announce(&self) {
        if !self.has_news.swap(true, Ordering::SeqCst) {
            self.waker.wake();
        }
    }
}

impl Gate for Record {
    fn stop(&self, payload: &mut Arc<Vec<u8>>) -> Option<&'static str> {
        self.cancellations.lock().include(payload).then_some("cancelled")
    }
}

type Scored = Vec<(Vec<u8>, f64)>;

struct Reader {
    record: Arc<Record>,
    /// That of the newest cancellation that has been read, or zero.
    last_score: u64,
}

impl Follower for Reader {
    fn keys(&self) -> &'static [&'static str] {
        &[keys::CANCELLED]
    }

    fn haste(&self) -> Haste {
        Haste::BeforeJobsStart
    }

    fn ask(&self, pipe: &mut Pipeline) {
        pipe.zrangebyscore_withscores(keys::CANCELLED, format!("({}", self.last_score), "+inf").cmd("TIME");
    }

    fn take(&mut self, replies: Option<Value>, _: &Fetcher) -> RedisResult<()> {
        let mut cancellations = self.record.cancellations.lock();
        let Some(replies) = replies else {
            (*cancellations, self.last_score) = (Cancellations::default(), 0);
            return Ok(());
        };
        let (new, (seconds, micros)): (Scored, (u64, u64)) = from_redis_value(replies.extract_error()?)?;
        for (id, score) in new {
            self.last_score = score as u64;
            cancellations.add(id, self.last_score);
            self.record.announce();
        }
        cancellations.trim(seconds * 1_000_000 + micros);
        Ok(())
    }

    /// Scores are times on Redis's clock, which may now be an earlier one.
    fn start_over(&mut self) {
        self.last_score = 0;
    }
}
