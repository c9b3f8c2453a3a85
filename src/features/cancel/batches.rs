//! Keeps a worker's copy of the cancelled batches up to date. By that it drops and stops their jobs, as it does those
//! that were cancelled one by one.
//!
//! Those are forgotten after a day. A batch is listed until its last job has ended, however long that takes.

use std::sync::Arc;

use redis::{Pipeline, RedisResult, Value, from_redis_value};

use super::{Record, keys};
use crate::core::fetch::{Fetcher, Follower, Haste};

/// A list of up to this length is cheap to read whole.
const SHORT: usize = 100;

pub(super) struct Reader {
    record: Arc<Record>,
    /// That of the newest entry that has been read. With zero, the next reply is the whole list.
    last_score: u64,
}

impl Reader {
    pub fn new(record: &Arc<Record>) -> Self {
        Self { record: Arc::clone(record), last_score: 0 }
    }
}

impl Follower for Reader {
    fn keys(&self) -> &'static [&'static str] {
        &[keys::CANCELLED_BATCHES]
    }

    fn haste(&self) -> Haste {
        Haste::BeforeJobsStart
    }

    fn ask(&self, pipe: &mut Pipeline) {
        let key = keys::CANCELLED_BATCHES;
        pipe.zrangebyscore_withscores(key, format!("({}", self.last_score), "+inf").zcard(key);
    }

    fn take(&mut self, replies: Option<Value>, _: &Fetcher) -> RedisResult<()> {
        let (new, listed): (Vec<(Vec<u8>, f64)>, usize) = match replies {
            Some(replies) => from_redis_value(replies.extract_error()?)?,
            None => Default::default(),
        };
        let batches = &mut self.record.cancellations.lock().batches;
        let has_news = new.iter().any(|(bid, _)| !batches.contains(bid));
        if self.last_score == 0 || listed == 0 {
            batches.clear();
        }
        self.last_score = new.last().map_or(self.last_score, |(_, score)| *score as u64);
        batches.extend(new.into_iter().map(|(bid, _)| bid));
        if needs_whole_list(batches.len(), listed) {
            self.last_score = 0;
        }
        if has_news {
            self.record.announce();
        }
        Ok(())
    }

    fn start_over(&mut self) {
        self.last_score = 0;
    }
}

/// Only the whole list shows which batches have left it. A long one is read again once half of them have.
fn needs_whole_list(known: usize, listed: usize) -> bool {
    listed <= SHORT || !(listed..=2 * listed).contains(&known)
}
