//! Counts the jobs in wait lists. More workers would help those that wait for a turn, and not those that wait for a limit.

use std::collections::BTreeMap;

use redis::RedisResult;
use serde::Serialize;

use crate::core::runtime::clock;
use crate::core::store::{Socket, args, scripts};
use crate::features::queued::QueueCensus;

/// Those of one limit, or of one paused class.
#[derive(Clone, Default, Serialize)]
pub(crate) struct WaitingJobs {
    pub name: String,
    pub waiting: u64,
    /// The age in seconds of the oldest job that was sampled.
    pub latency: Option<f64>,
}

/// The jobs that more workers would not help.
#[derive(Default)]
pub(crate) struct Census {
    pub limits: Vec<WaitingJobs>,
    pub paused_classes: Vec<WaitingJobs>,
}

/// A name, a count of jobs and the stamps of some.
type CensusRow = (Vec<u8>, u64, Vec<String>);

/// Adds the jobs that wait for a turn to their queues, and returns the others.
pub(crate) fn read(redis: &mut Socket, queues: &mut [QueueCensus]) -> RedisResult<Census> {
    let [for_turns, for_limits, held]: [Vec<CensusRow>; 3] = scripts::limits::CENSUS.invoke(redis, &args! {})?;
    for (name, count, stamps) in for_turns {
        if let Some(queue) = queues.iter_mut().find(|queue| queue.name == String::from_utf8_lossy(&name)) {
            queue.size += count;
            queue.waiting_for_turn += count;
            queue.latency = oldest(queue.latency, &stamps);
        }
    }
    Ok(Census { limits: sum_by_name(for_limits), paused_classes: sum_by_name(held) })
}

fn sum_by_name(rows: Vec<CensusRow>) -> Vec<WaitingJobs> {
    let mut sums = BTreeMap::<_, WaitingJobs>::new();
    for (name, count, stamps) in rows {
        let name = String::from_utf8_lossy(&name).into_owned();
        let sum = sums.entry(name.clone()).or_default();
        *sum = WaitingJobs { name, waiting: sum.waiting + count, latency: oldest(sum.latency, &stamps) };
    }
    sums.into_values().collect()
}

fn oldest(so_far: Option<f64>, stamps: &[String]) -> Option<f64> {
    let now = clock::now();
    let ages = stamps.iter().filter_map(|stamp| Some((now - clock::seconds(stamp.parse().ok()?)?).max(0.0)));
    ages.chain(so_far).reduce(f64::max)
}
