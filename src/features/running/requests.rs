//! How a question reaches every worker, and what each answers.
//!
//! The asker adds its request to one sorted set. Each fetch connection tracks that key, so Redis announces the change
//! to all of them, and a fleet that nobody asks needs no further connection or command.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{RedisResult, Value};
use serde::{Deserialize, Serialize};

use super::keys;
use crate::core::runtime::Waker;
use crate::core::store::{Script, Socket, script};

static ASK: Script = script!("lua/ask.lua");
static ANSWER: Script = script!("lua/answer.lua");

/// How long a request and its answers stay in Redis, if the asker does not remove them.
pub(super) const LIFE: Duration = Duration::from_secs(5);
pub(super) const MOST_OPEN: usize = 100;
/// Stands in for the announcements where Redis makes none.
const UNTRACKED_POLL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub id: String,
    /// Only the jobs with this id are meant.
    pub jid: Option<String>,
    pub backtrace: bool,
    pub cancel: bool,
}

/// What `lua/answer.lua` has filed.
#[derive(Deserialize)]
pub(super) struct Answer {
    pub as_of_ms: u64,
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
        let mut script = ASK.key(&[keys::REQUESTS, keys::LEASES]);
        script.arg(self.member()).arg(LIFE.as_millis() as u64).arg(MOST_OPEN).invoke(redis)
    }

    pub fn answer(&self, redis: &mut Socket, owner: &str, jobs: &[ListedJob], as_of: Instant) -> RedisResult<()> {
        let (mut script, jobs) = (ANSWER.key(keys::answers(&self.id)), serde_json::json!(jobs).to_string());
        script.arg(owner).arg(jobs).arg(as_of.elapsed().as_millis() as u64).arg(LIFE.as_millis() as u64).invoke(redis)
    }

    pub fn remove(&self, redis: &mut Socket) -> RedisResult<()> {
        redis::pipe().zrem(keys::REQUESTS, self.member()).unlink(keys::answers(&self.id)).exec(redis)
    }

    fn member(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Passes requests from the fetch thread to the timer, each once.
#[derive(Default)]
pub(crate) struct Inbox {
    /// The timer's.
    pub waker: Waker,
    members: Mutex<Members>,
    has_new_cancellations: AtomicBool,
}

#[derive(Default)]
struct Members {
    /// `None` once Redis has announced a change.
    read_at: Option<Instant>,
    open: Vec<Vec<u8>>,
    unread: Vec<Vec<u8>>,
}

impl Inbox {
    /// Takes the keys of one of Redis's announcements. A flush names none.
    pub fn hear(&self, keys: Option<&Value>) {
        let is_ours = |key: &Value| matches!(key, Value::BulkString(key) if key == keys::REQUESTS.as_bytes());
        if !matches!(keys, Some(Value::Array(keys)) if !keys.iter().any(is_ours)) {
            self.read_again();
        }
    }

    pub fn read_again(&self) {
        self.members.lock().read_at = None;
    }

    /// Reads the requests if they may have changed, which also has Redis announce their next change.
    pub fn follow(&self, redis: &mut Socket, is_polling: bool) -> RedisResult<()> {
        if self.members.lock().read_at.is_some_and(|at| !is_polling || at.elapsed() < UNTRACKED_POLL) {
            return Ok(());
        }
        let open: Vec<Vec<u8>> = match redis::cmd("ZRANGE").arg(keys::REQUESTS).arg(0).arg(MOST_OPEN).query(redis) {
            // A refusal must not stop the fetch. The asker gets the same one.
            Err(error) if error.code().is_some() => Vec::new(),
            reply => reply?,
        };
        let mut members = self.members.lock();
        let is_unread = |member: &&Vec<u8>| !members.open.contains(member) || members.unread.contains(member);
        let unread = open.iter().filter(is_unread).cloned().collect();
        *members = Members { read_at: Some(Instant::now()), open, unread };
        if !members.unread.is_empty() {
            self.waker.wake();
        }
        Ok(())
    }

    /// The record of cancellations has a new id.
    pub fn note_cancellation(&self) {
        if !self.has_new_cancellations.swap(true, Ordering::SeqCst) {
            self.waker.wake();
        }
    }

    pub(super) fn take_news_of_cancellations(&self) -> bool {
        self.has_new_cancellations.swap(false, Ordering::SeqCst)
    }

    /// One that cannot be read is of a later version, and is left unanswered.
    pub(super) fn take(&self) -> Vec<Request> {
        let unread = std::mem::take(&mut self.members.lock().unread);
        unread.iter().filter_map(|member| serde_json::from_slice(member).ok()).collect()
    }
}
