//! Follows the keys by which every worker is told something: the paused queues, and those of each [`Follower`].

use std::time::{Duration, Instant};

use redis::{Pipeline, RedisResult, Value, from_redis_value};

use super::Fetcher;
use crate::core::runtime::diagnostics::Event;
use crate::core::store::{Socket, keys, paused};

/// A feature's reader of keys that most fleets never have. It borrows the fetch connection, whose tracking announces
/// their changes. While no follower's key exists, one `EXISTS` stands for all their reading.
pub(crate) trait Follower: Send {
    fn keys(&self) -> &'static [&'static str];

    fn haste(&self) -> Haste {
        Haste::Usual
    }

    fn ask(&self, pipe: &mut Pipeline);

    /// Takes an array of the replies to [`Self::ask`], any of which may be an error. `None` once its keys are gone.
    fn take(&mut self, replies: Option<Value>, fetcher: &Fetcher) -> RedisResult<()>;

    /// Redis may have lost or changed anything, as in a failover or a flush.
    fn start_over(&mut self) {}
}

/// When a change must be read.
#[derive(PartialEq)]
pub(crate) enum Haste {
    /// With the fetch thread's next round.
    Usual,
    /// Before any job of a later fetch reaches a thread.
    BeforeJobsStart,
    /// As usual, but also by a worker that has slowed its polls for lack of jobs.
    EvenWhenIdle,
}

pub(super) struct Restrictions {
    followers: Vec<Box<dyn Follower>>,
    followed_keys: Vec<&'static str>,
    has_followed_keys: bool,
    read_at: Instant,
    paused_is_foreign: bool,
}

impl Restrictions {
    pub fn new(followers: Vec<Box<dyn Follower>>, now: Instant) -> Self {
        let followed_keys = followers.iter().flat_map(|follower| follower.keys()).copied().collect();
        Self { followers, followed_keys, has_followed_keys: false, read_at: now, paused_is_foreign: false }
    }

    pub fn are_in(&self, key: &str) -> bool {
        key == keys::PAUSED || self.followed_keys.contains(&key)
    }

    pub fn age(&self) -> Duration {
        self.read_at.elapsed()
    }

    pub fn keys_to_poll_when_idle(&self) -> impl Iterator<Item = &'static str> {
        let followers = self.followers.iter().filter(|follower| follower.haste() == Haste::EvenWhenIdle);
        followers.flat_map(|follower| follower.keys()).copied()
    }

    pub fn start_over(&mut self) {
        self.followers.iter_mut().for_each(|follower| follower.start_over());
    }

    /// One round trip, but for the time that it first finds a follower's key.
    pub fn read(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        let (mut pipe, had_keys) = (redis::pipe(), self.has_followed_keys);
        pipe.smembers(keys::PAUSED).exists(&self.followed_keys);
        let commands = Vec::from_iter(self.followers.iter().filter(|_| had_keys).map(|follower| {
            let before = pipe.len();
            follower.ask(&mut pipe);
            pipe.len() - before
        }));
        let mut replies = pipe.ignore_errors().query::<Vec<Value>>(redis)?.into_iter();
        let [paused, existing] = std::array::from_fn(|_| replies.next().unwrap_or(Value::Nil));
        self.read_at = Instant::now();
        self.follow_paused_queues(paused::from_reply(paused)?, fetcher);

        self.has_followed_keys = from_redis_value::<u8>(existing.extract_error()?)? > 0;
        for (follower, count) in self.followers.iter_mut().zip(commands) {
            let replies = Value::Array(replies.by_ref().take(count).collect());
            follower.take(self.has_followed_keys.then_some(replies), fetcher)?;
        }
        if self.has_followed_keys && !had_keys { self.read(redis, fetcher) } else { Ok(()) }
    }

    /// Redis announces a change ahead of the reply to any later fetch. So reading it before that fetch's jobs reach a
    /// thread leaves no moment in which one could start against it. The announcement stays, for the usual reading.
    pub fn read_before_jobs_start(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        if redis.pushes().is_empty() {
            return Ok(());
        }
        for follower in self.followers.iter_mut().filter(|follower| follower.haste() == Haste::BeforeJobsStart) {
            if follower.keys().iter().any(|key| is_announced(key, redis.pushes())) {
                let mut pipe = redis::pipe();
                follower.ask(&mut pipe);
                self.has_followed_keys = true;
                follower.take(Some(Value::Array(pipe.query(redis)?)), fetcher)?;
            }
        }
        Ok(())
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
}

fn is_announced(key: &str, pushes: &[Value]) -> bool {
    let changed = pushes.iter().filter_map(|push| match push {
        Value::Push { kind: redis::PushKind::Invalidate, data } => data.last()?.as_sequence(),
        _ => None,
    });
    changed.flatten().any(|changed| matches!(changed, Value::BulkString(changed) if changed == key.as_bytes()))
}
