//! A push that is written inside one of our scripts, so that it is atomic with whatever caused it.
//!
//! Sidekiq's client and the app's middleware decide what is written. Ruby records that instead of sending it.

use std::collections::BTreeSet;

use crate::core::store::{Argument, args, keys};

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

/// One push, as `pushes.lua` takes it.
pub(crate) fn argument(writes: &[Write]) -> Argument<'_> {
    Argument::list(writes.iter().map(|write| match write {
        Write::Queue(name, payload) => args! { kind: "queue", target: name, value: payload },
        Write::Schedule(at, payload) => args! { kind: keys::SCHEDULE, target: *at, value: payload },
        Write::Dead(at, entry) => args! { kind: keys::DEAD, target: *at, value: entry },
        Write::Guard(kind, target, value) => args! { kind: *kind, target, value: *value },
    }))
}

/// The keys of the queues that the writes go to, for a script to declare.
pub(crate) fn queue_keys<'a>(writes: impl Iterator<Item = &'a Write>) -> Argument<'static> {
    let names = writes.filter_map(|write| if let Write::Queue(name, _) = write { Some(name) } else { None });
    Argument::list(names.collect::<BTreeSet<_>>().into_iter().map(|name| keys::queue(name)))
}
