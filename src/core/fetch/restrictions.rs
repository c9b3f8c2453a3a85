//! Follows what every worker has been told not to run: paused queues, paused classes and cancelled jobs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use redis::{FromRedisValue, Pipeline, RedisResult, Value, from_redis_value};

use super::Fetcher;
use crate::core::runtime::diagnostics::Event;
use crate::core::store::{Socket, keys, paused};

/// Most fleets have none of these, so one `EXISTS` stands for reading them. It also has Redis track each.
const RARE_KEYS: [&str; 3] = [keys::PAUSED_CLASSES, keys::HELD_LISTS, crate::features::cancel::keys::CANCELLED];

pub(super) struct Restrictions {
    read_at: Instant,
    paused_is_foreign: bool,
    has_rare_keys: bool,
    paused_classes: BTreeSet<String>,
    /// The score of the newest cancellation that has been read, or zero.
    last_cancellation: u64,
}

impl Restrictions {
    pub fn new(now: Instant) -> Self {
        Self {
            read_at: now,
            paused_is_foreign: false,
            has_rare_keys: false,
            paused_classes: BTreeSet::new(),
            last_cancellation: 0,
        }
    }

    pub fn are_in(key: &str) -> bool {
        key == keys::PAUSED || RARE_KEYS.contains(&key)
    }

    pub fn age(&self) -> Duration {
        self.read_at.elapsed()
    }

    /// After a failover or a flush, scores may start again from an earlier time.
    pub fn forget(&mut self) {
        self.last_cancellation = 0;
    }

    /// One round trip, but for the time that it first finds a rare key.
    pub fn read(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        let mut pipe = redis::pipe();
        pipe.smembers(keys::PAUSED).exists(&RARE_KEYS);
        if self.has_rare_keys {
            self.ask_for_cancellations(pipe.smembers(keys::PAUSED_CLASSES).smembers(keys::HELD_LISTS));
        }
        let mut replies = pipe.ignore_errors().query::<Vec<Value>>(redis)?.into_iter();
        let [paused, rare_keys, classes, held_lists, cancelled, time] =
            std::array::from_fn(|_| replies.next().unwrap_or(Value::Nil));
        self.read_at = Instant::now();
        self.follow_paused_queues(paused::from_reply(paused)?, fetcher);

        let had_rare_keys = std::mem::replace(&mut self.has_rare_keys, parse::<u8>(rare_keys)? > 0);
        if had_rare_keys && self.has_rare_keys {
            self.follow_paused_classes(parse(classes)?, parse(held_lists)?, fetcher);
            self.follow_cancellations(parse(cancelled)?, parse(time)?, fetcher);
        } else if self.has_rare_keys {
            return self.read(redis, fetcher);
        } else if had_rare_keys {
            self.follow_paused_classes(BTreeSet::new(), Vec::new(), fetcher);
            self.forget();
            fetcher.state.lock().cancellations.clear();
        }
        Ok(())
    }

    pub fn read_cancellations(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        let (cancelled, time) = self.ask_for_cancellations(&mut redis::pipe()).query(redis)?;
        self.has_rare_keys = true;
        self.follow_cancellations(cancelled, time, fetcher);
        Ok(())
    }

    fn ask_for_cancellations<'a>(&self, pipe: &'a mut Pipeline) -> &'a mut Pipeline {
        pipe.zrangebyscore_withscores(
            crate::features::cancel::keys::CANCELLED,
            format!("({}", self.last_cancellation),
            "+inf",
        )
        .cmd("TIME")
    }

    fn follow_paused_queues(&mut self, names: Option<Vec<Vec<u8>>>, fetcher: &Fetcher) {
        if !std::mem::replace(&mut self.paused_is_foreign, names.is_none()) && names.is_none() {
            fetcher.diagnostics.report(Event::Error(paused::FOREIGN_KEY.to_owned()));
        }
        let names = names.unwrap_or_default();
        let paused: Vec<_> = names.iter().filter_map(|name| fetcher.queues.id(str::from_utf8(name).ok()?)).collect();

        let mut state = fetcher.state.lock();
        state.queue_states.iter_mut().for_each(|queue| queue.paused = false);
        paused.iter().for_each(|queue| state.queue_states[*queue].paused = true);
        if !paused.is_empty() {
            state.give_back(|ticket| paused.contains(&ticket.queue), self.read_at);
        }
        state.look_again(self.read_at);
    }

    /// The fetch script does the holding, so a process only has to use the one that knows of wait lists.
    fn follow_paused_classes(&mut self, classes: BTreeSet<String>, held_lists: Vec<String>, fetcher: &Fetcher) {
        let lists = held_lists.iter().filter_map(|list| list.split_once('@'));
        let resumed = lists.filter(|(class, _)| !classes.contains(*class));
        let resumed: Vec<_> = resumed.filter_map(|(_, queue)| fetcher.queues.id(queue)).collect();

        let mut state = fetcher.state.lock();
        state.wait_lists.has_held_classes = !classes.is_empty() || !resumed.is_empty();
        state.review_use_of_wait_lists(fetcher.lease, self.read_at);
        if !classes.is_subset(&self.paused_classes) {
            // A buffered job's class is not known here. The next fetch sorts them.
            state.give_back(|_| true, self.read_at);
        }
        state.mark_non_empty(resumed, self.read_at);
        self.paused_classes = classes;
    }

    fn follow_cancellations(&mut self, new: Vec<(Vec<u8>, f64)>, (seconds, micros): (u64, u64), fetcher: &Fetcher) {
        let mut state = fetcher.state.lock();
        for (id, score) in new {
            self.last_cancellation = score as u64;
            state.cancellations.add(id, self.last_cancellation);
            fetcher.requests.note_cancellation();
        }
        state.cancellations.trim(seconds * 1_000_000 + micros);
    }
}

fn parse<T: FromRedisValue>(reply: Value) -> RedisResult<T> {
    Ok(from_redis_value(reply.extract_error()?)?)
}
