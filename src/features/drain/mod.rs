//! Hears `sidekiq-oxide drain`, which writes an order under each worker's identity in one hash. Ruby does the rest.

pub(crate) mod keys;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redis::{Pipeline, RedisResult, Value};

use crate::core::fetch::{Fetcher, Follower, Haste};
use crate::core::hooks::Hooks;

/// Says when the hash has something for this worker, so that Ruby need not poll it.
#[derive(Default)]
pub struct DrainNotice(AtomicBool);

impl DrainNotice {
    /// Whether it has had something since the last call.
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

struct Reader {
    owner: String,
    notice: Arc<DrainNotice>,
}

pub(crate) fn attach(hooks: &mut Hooks, owner: &str) -> Arc<DrainNotice> {
    let notice = Arc::default();
    hooks.followers.push(Box::new(Reader { owner: owner.to_owned(), notice: Arc::clone(&notice) }));
    notice
}

impl Follower for Reader {
    fn keys(&self) -> &'static [&'static str] {
        &[keys::DRAIN]
    }

    fn haste(&self) -> Haste {
        Haste::EvenWhenIdle
    }

    fn ask(&self, pipe: &mut Pipeline) {
        pipe.hexists(keys::DRAIN, &self.owner);
    }

    fn take(&mut self, replies: Option<Value>, _: &Fetcher) -> RedisResult<()> {
        self.notice.0.fetch_or(replies == Some(Value::Array(vec![Value::Int(1)])), Ordering::Relaxed);
        Ok(())
    }
}
