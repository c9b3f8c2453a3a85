//! Counts the jobs in wait lists. More workers would help those that wait for a turn, and not those that wait for a limit.

use std::collections::BTreeMap;

use redis::RedisResult;
use serde::Serialize;

use super::wait_list_script;
use crate::runtime::clock;
use crate::store::census::QueueCensus;
use crate::store::{Script, Socket, keys};

static CENSUS: Script = wait_list_script!("lua/census.lua");

#[derive(Clone, Default, Serialize)]
pub(crate) struct LimitCensus {
    pub name: String,
    pub waiting: u64,
    /// The age in seconds of the oldest job that was sampled.
    pub latency: Option<f64>,
}

/// A name, a count of jobs and the stamps of some.
type Waiting = (Vec<u8>, u64, Vec<String>);

/// Adds the jobs that wait for a turn to their queues, and returns the limits that others wait for.
pub(crate) fn read(redis: &mut Socket, queues: &mut [QueueCensus]) -> RedisResult<Vec<LimitCensus>> {
    let (for_turns, for_limits): (Vec<Waiting>, Vec<Waiting>) = CENSUS.key(keys::WAITING_QUEUES).invoke(redis)?;
    for (name, count, stamps) in for_turns {
        if let Some(queue) = queues.iter_mut().find(|queue| queue.name == String::from_utf8_lossy(&name)) {
            queue.size += count;
            queue.waiting_for_turn = count;
            queue.latency = oldest(queue.latency, &stamps);
        }
    }
    let mut limits = BTreeMap::<_, LimitCensus>::new();
    for (name, count, stamps) in for_limits {
        let name = String::from_utf8_lossy(&name).into_owned();
        let limit = limits.entry(name.clone()).or_default();
        *limit = LimitCensus { name, waiting: limit.waiting + count, latency: oldest(limit.latency, &stamps) };
    }
    Ok(limits.into_values().collect())
}

fn oldest(so_far: Option<f64>, stamps: &[String]) -> Option<f64> {
    let now = clock::now();
    let ages = stamps.iter().filter_map(|stamp| Some((now - clock::seconds(stamp.parse().ok()?)?).max(0.0)));
    ages.chain(so_far).reduce(f64::max)
}
