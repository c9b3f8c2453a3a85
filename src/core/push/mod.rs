//! A push that is written inside one of our scripts, so that it is atomic with whatever caused it.
//!
//! Sidekiq's client and the app's middleware decide what is written. Ruby records that instead of sending it.

use std::collections::BTreeSet;

use redis::ScriptInvocation;

use crate::core::store::keys;

/// One job, as Sidekiq's client would write it.
#[derive(Clone)]
pub enum Write {
    /// To the back of the named queue.
    Queue(String, Vec<u8>),
    /// To the scheduled set, under this score.
    Schedule(f64, Vec<u8>),
    /// To the dead set, under this score, for what can never be pushed.
    Dead(f64, Vec<u8>),
    /// A feature's kind, a name and a life in milliseconds, by which its Lua may leave out the next write.
    Guard(&'static str, String, u64),
}

impl Write {
    /// `None` for a guard.
    pub(crate) fn payload(&self) -> Option<&[u8]> {
        match self {
            Self::Queue(_, payload) | Self::Schedule(_, payload) | Self::Dead(_, payload) => Some(payload),
            Self::Guard(..) => None,
        }
    }
}

/// Adds pushes to the call of a script that includes `push.lua`.
#[derive(Default)]
pub(crate) struct Pushes<'a> {
    queues: BTreeSet<&'a str>,
}

impl<'a> Pushes<'a> {
    /// Adds the arguments that one call of `apply_push` reads.
    pub fn add(&mut self, script: &mut ScriptInvocation, writes: &'a [Write]) {
        script.arg(writes.len());
        for write in writes {
            match write {
                Write::Queue(name, payload) => {
                    self.queues.insert(name);
                    script.arg("queue").arg(name).arg(payload)
                }
                Write::Schedule(at, payload) => script.arg(keys::SCHEDULE).arg(at).arg(payload),
                Write::Dead(at, entry) => script.arg(keys::DEAD).arg(at).arg(entry),
                Write::Guard(kind, name, life) => script.arg(kind).arg(name).arg(life),
            };
        }
    }

    /// Declares the keys that the pushes touch, after the script's own.
    pub fn declare_keys(self, script: &mut ScriptInvocation) {
        script.key(&[keys::QUEUES, keys::SCHEDULE, keys::DEAD]);
        self.queues.into_iter().for_each(|name| _ = script.key(keys::queue(name)));
    }
}
