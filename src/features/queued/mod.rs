//! A queue's jobs, wherever they wait. This reads its size and latency, and `lua/` serves Sidekiq's API.

use redis::{Pipeline, Value, from_redis_value};
use serde::Serialize;

use crate::core::payload::Payload;
use crate::core::runtime::clock;
use crate::core::store::keys;

/// The kinds of list in `lua/lists.lua` beside a queue's own, in the order in which a job moves through them.
pub const SET_ASIDE: [&str; 4] = ["held", "unclassified", "wait_list", "held_first"];

#[derive(Clone, Serialize)]
pub(crate) struct QueueCensus {
    pub name: String,
    pub size: u64,
    /// How many of those are in wait lists, where `LLEN` does not see them.
    pub waiting_for_turn: u64,
    /// The age of the oldest job in seconds; `None` if its stamp cannot be read.
    pub latency: Option<f64>,
    pub paused: bool,
}

/// Adds two commands for each queue, whose replies go to [`read`].
pub(crate) fn ask(pipe: &mut Pipeline, names: &[Vec<u8>]) {
    for name in names {
        let key = [keys::QUEUE_PREFIX.as_bytes(), name].concat();
        pipe.cmd("LLEN").arg(&key).cmd("LINDEX").arg(&key).arg(-1);
    }
}

/// A queue whose key is not a list is left out.
pub(crate) fn read(
    names: &[Vec<u8>],
    paused: &[Vec<u8>],
    replies: &mut impl Iterator<Item = Value>,
) -> Vec<QueueCensus> {
    let now = clock::now();
    let queues = names.iter().filter_map(|name| {
        let (size, oldest) = (replies.next()?, replies.next()?);
        let latency = from_redis_value::<Option<Vec<u8>>>(oldest).ok()?.map_or(Some(0.0), |oldest| {
            let job = Payload::read(&oldest)?;
            // As in Sidekiq's API, a job that was never stamped as enqueued counts from its creation.
            let stamp = if job.span("enqueued_at").is_some() { "enqueued_at" } else { "created_at" };
            Some((now - job.time(stamp)?).max(0.0))
        });
        let size = from_redis_value(size).ok()?;
        Some(QueueCensus {
            name: String::from_utf8_lossy(name).into_owned(),
            size,
            waiting_for_turn: 0,
            latency,
            paused: paused.contains(name),
        })
    });
    queues.collect()
}
