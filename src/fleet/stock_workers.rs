//! The Sidekiq processes that do not run the gem: those with Sidekiq's heartbeat, and no lease.

use std::collections::{BTreeSet, HashSet};

use redis::{RedisResult, Value, from_redis_value};
use serde::{Deserialize, Serialize};

use crate::core::runtime::clock;
use crate::core::store::{Socket, keys};

/// Sidekiq's record of a process outlives its last heartbeat by this many milliseconds.
const HEARTBEAT_LIFE: f64 = 60_000.0;
/// A fork, or a second launch in one process, adds a colon and this many digits to Sidekiq's identity for its lease.
const SUFFIX_DIGITS: usize = 8;

#[derive(Serialize)]
pub(super) struct StockWorker {
    identity: String,
    queues: Vec<String>,
    running: u64,
    quiet: bool,
    /// Seconds since its last heartbeat.
    heartbeat_age: Option<f64>,
}

#[derive(Default, Deserialize)]
struct Info {
    queues: Vec<String>,
}

/// `now` is Redis's time in milliseconds.
pub(super) fn read(redis: &mut Socket, leases: &[(String, f64)], now: f64) -> RedisResult<Vec<StockWorker>> {
    let mut pipe = redis::pipe();
    // A worker of ours that has crashed loses its lease before Sidekiq forgets it.
    pipe.smembers(keys::SIDEKIQ_PROCESSES).zrangebyscore(keys::RECOVERED, now - HEARTBEAT_LIFE, "+inf");
    let (listed, recovered): (Value, Value) = pipe.ignore_errors().query(redis)?;
    let mut identities: BTreeSet<String> = from_redis_value(listed).unwrap_or_default();
    let recovered: Vec<String> = from_redis_value(recovered).unwrap_or_default();
    let ours: HashSet<_> =
        leases.iter().map(|(owner, _)| owner).chain(&recovered).flat_map(sidekiq_identities).collect();
    identities.retain(|identity| !ours.contains(identity.as_str()));
    if identities.is_empty() {
        return Ok(Vec::new());
    }

    let mut pipe = redis::pipe();
    identities.iter().for_each(|identity| _ = pipe.hmget(identity, &["info", "busy", "quiet", "beat"]));
    let replies: Vec<Value> = pipe.ignore_errors().query(redis)?;
    Ok(identities.into_iter().zip(replies).filter_map(|(identity, reply)| StockWorker::new(identity, reply)).collect())
}

/// What Sidekiq may call the owner of a lease.
fn sidekiq_identities<T: AsRef<str>>(owner: &T) -> [&str; 2] {
    let owner = owner.as_ref();
    let suffixed = owner.rsplit_once(':').filter(|(_, suffix)| suffix.len() == SUFFIX_DIGITS);
    [owner, suffixed.map_or(owner, |(identity, _)| identity)]
}

impl StockWorker {
    /// `None` if its record has expired, after which Sidekiq may still list it.
    fn new(identity: String, reply: Value) -> Option<Self> {
        let (info, running, quiet, beat): (Option<Vec<u8>>, Option<u64>, Option<String>, Option<f64>) =
            from_redis_value(reply).ok()?;
        let Info { queues } = serde_json::from_slice(&info?).unwrap_or_default();
        Some(Self {
            identity,
            queues,
            running: running.unwrap_or_default(),
            quiet: quiet.is_some_and(|quiet| quiet == "true"),
            heartbeat_age: beat.map(|beat| (clock::now() - beat).max(0.0)),
        })
    }
}
