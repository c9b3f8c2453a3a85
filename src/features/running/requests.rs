//! How a question reaches every worker, and what each answers.
//!
//! The asker adds its request to one sorted set. Each fetch connection tracks that key, so Redis announces the change
//! to all of them, and a fleet that nobody asks needs no further connection or command.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{Pipeline, RedisResult, Value, from_redis_value};
use serde::{Deserialize, Serialize};

use super::keys;
use crate::core::fetch::{Fetcher, Follower, Haste};
use crate::core::hooks::Hooks;
use crate::core::runtime::Waker;
use crate::core::store::{Socket, args, scripts};

/// How long a request and its answers stay in Redis, if the asker does not remove them.
pub(super) const LIFE: Duration = Duration::from_secs(5);
pub(super) const MOST_OPEN: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Request {
    pub id: String,
    /// Only the jobs with this id are meant.
    pub jid: Option<String>,
    pub backtrace: bool,
    pub cancel: bool,
    /// Asks whether the worker's app has this class.
    pub class: Option<String>,
}

/// What one worker has to say to a request.
pub(super) struct Reply {
    pub jobs: Vec<ListedJob>,
    pub has_class: bool,
}

/// What `lua/answer.lua` has filed.
#[derive(Deserialize)]
pub(super) struct Answer {
    pub as_of_ms: u64,
    #[serde(default)]
    pub has_class: bool,
    pub jobs: Vec<ListedJob>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListedJob {
    pub jid: String,
    pub class: String,
    pub queue: String,
    pub process: String,
    pub seconds: f64,
    pub state: String,
    pub holds_gvl: bool,
    pub backtrace: Option<Vec<String>>,
}

impl Request {
    /// Returns the workers that should answer, or `None` if too many requests are open.
    pub fn ask(&self, redis: &mut Socket) -> RedisResult<Option<Vec<String>>> {
        scripts::running::ASK.invoke(redis, &args! { request: self.member(), life: LIFE, most_open: MOST_OPEN })
    }

    pub fn answer(&self, redis: &mut Socket, owner: &str, reply: &Reply, as_of: Instant) -> RedisResult<()> {
        let (answers, jobs) = (keys::answers(&self.id), serde_json::json!(reply.jobs).to_string());
        scripts::running::ANSWER.invoke(
            redis,
            &args! { answers, owner, jobs, has_class: reply.has_class, age: as_of.elapsed(), life: LIFE },
        )
    }

    pub fn remove(&self, redis: &mut Socket) -> RedisResult<()> {
        redis::pipe().zrem(keys::REQUESTS, self.member()).unlink(keys::answers(&self.id)).exec(redis)
    }

    fn member(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Passes requests from the fetch thread to the timer, each once.
pub(crate) struct Inbox {
    /// The timer's.
    waker: Waker,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    open: Vec<Vec<u8>>,
    unread: Vec<Vec<u8>>,
}

pub(crate) fn attach(hooks: &mut Hooks, timer: &Waker) -> Arc<Inbox> {
    let inbox = Arc::new(Inbox { waker: timer.clone(), members: Mutex::default() });
    hooks.followers.push(Box::new(Arc::clone(&inbox)));
    inbox
}

impl Follower for Arc<Inbox> {
    fn keys(&self) -> &'static [&'static str] {
        &[keys::REQUESTS]
    }

    fn haste(&self) -> Haste {
        Haste::EvenWhenIdle
    }

    fn ask(&self, pipe: &mut Pipeline) {
        pipe.zrange(keys::REQUESTS, 0, MOST_OPEN as isize);
    }

    fn take(&mut self, replies: Option<Value>, _: &Fetcher) -> RedisResult<()> {
        // A refusal must not stop the fetch. The asker gets the same one.
        let replies = replies.and_then(|replies| from_redis_value(replies.extract_error().ok()?).ok());
        let [open]: [Vec<Vec<u8>>; 1] = replies.unwrap_or_default();
        let mut members = self.members.lock();
        let is_unread = |member: &&Vec<u8>| !members.open.contains(member) || members.unread.contains(member);
        let unread = open.iter().filter(is_unread).cloned().collect();
        *members = Members { open, unread };
        if !members.unread.is_empty() {
            self.waker.wake();
        }
        Ok(())
    }
}

impl Inbox {
    /// One that cannot be read is of a later version, and is left unanswered.
    pub(super) fn take_unread(&self) -> Vec<Request> {
        let unread = std::mem::take(&mut self.members.lock().unread);
        unread.iter().filter_map(|member| serde_json::from_slice(member).ok()).collect()
    }
}
