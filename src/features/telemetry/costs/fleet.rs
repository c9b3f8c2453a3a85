//! What each class has cost the whole fleet in the last hour.
//!
//! Every worker adds to one hash for each five minutes, so a reader's work does not grow with the fleet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;
use serde::Serialize;

use super::Cost;
use crate::core::error::Result;
use crate::core::recovery::upkeep::{Chore, Round};
use crate::core::runtime::clock;
use crate::core::store::{Argument, Connection, Pool, Socket, args, scripts};
use crate::features::telemetry::exposition::OVERFLOW;
use crate::features::telemetry::jobs::JobMetrics;
use crate::features::telemetry::keys;

const PERIOD_SECONDS: u64 = 300;
const PERIODS: u64 = 12;
const MOST_CLASSES: usize = 1000;
const SAMPLE_INTERVALS_PER_WRITE: u32 = 6;

/// What each class has cost the fleet lately.
#[derive(Default, Serialize)]
pub struct FleetCosts {
    /// How far back the figures go: 55 to 60 minutes.
    span_seconds: u64,
    /// The class that took the most time is first.
    classes: Vec<ClassCost>,
}

#[derive(Serialize)]
struct ClassCost {
    class: String,
    runs: u64,
    failures: u64,
    seconds: f64,
    cpu_seconds: f64,
    allocations: u64,
    memory_growth_bytes: u64,
    gvl_wait_seconds: f64,
}

impl FleetCosts {
    /// Takes two round trips. What this version cannot read is left out.
    pub fn read(pool: &Pool) -> Result<Self> {
        pool.run(|redis| {
            let now = redis.time()? as u64;
            let first = period_start(now).saturating_sub((PERIODS - 1) * PERIOD_SECONDS);
            let mut pipeline = redis::pipe();
            (0..PERIODS).for_each(|period| _ = pipeline.hgetall(keys::costs(first + period * PERIOD_SECONDS)));
            let periods: Vec<redis::Value> = pipeline.ignore_errors().query(redis)?;
            Ok(Self { span_seconds: now - first, classes: summed(periods) })
        })
    }
}

fn summed(periods: Vec<redis::Value>) -> Vec<ClassCost> {
    let mut totals = BTreeMap::<String, Cost>::new();
    let periods = periods.into_iter().filter_map(|period| redis::from_redis_value(period).ok());
    for (class, figures) in periods.flat_map(|period: Vec<(Vec<u8>, Vec<u8>)>| period) {
        if let Some(cost) = decode(&figures) {
            *totals.entry(String::from_utf8_lossy(&class).into_owned()).or_default() += cost;
        }
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.elapsed));
    let described = totals.into_iter().map(|(class, cost)| ClassCost {
        class,
        runs: cost.runs,
        failures: cost.failures,
        seconds: cost.elapsed.as_secs_f64(),
        cpu_seconds: cost.cpu.as_secs_f64(),
        allocations: cost.allocations,
        memory_growth_bytes: cost.memory_growth,
        gvl_wait_seconds: cost.gvl_wait.as_secs_f64(),
    });
    described.collect()
}

/// Adds this process's figures to the fleet's. It borrows the upkeep thread, which spares each worker a connection.
pub(crate) struct CostWriter {
    jobs: Arc<JobMetrics>,
    interval: Duration,
    due: Instant,
    written: BTreeMap<Arc<str>, Cost>,
}

impl CostWriter {
    pub fn new(jobs: &Arc<JobMetrics>, sample_interval: Duration) -> Self {
        let interval = sample_interval * SAMPLE_INTERVALS_PER_WRITE;
        // An embedded Sidekiq can start again in one process, and its last worker has written what came before.
        Self {
            jobs: Arc::clone(jobs),
            interval,
            due: Instant::now() + clock::jittered(interval),
            written: jobs.costs(),
        }
    }

    /// Figures wait while there is no connection. Those of a write that fails are dropped, since Redis may have them.
    fn write(&mut self, connection: &mut Connection, now: Duration) {
        if !connection.is_open() || now.is_zero() {
            return;
        }
        self.due = Instant::now() + self.interval;
        let before = std::mem::replace(&mut self.written, self.jobs.costs());
        let gains = self.written.iter().filter_map(|(class, total)| {
            let gain = total.since(before.get(class).copied().unwrap_or_default());
            (gain.runs > 0).then(|| (&**class, encode(gain)))
        });
        let gains = Vec::from_iter(gains);
        if !gains.is_empty() {
            let _ = connection.run(|redis| add(redis, period_start(now.as_secs()), &gains));
        }
    }
}

impl Chore for CostWriter {
    fn run(&mut self, connection: &mut Connection, round: &Round) {
        if Instant::now() >= self.due {
            self.write(connection, round.now);
        }
    }

    fn finish(&mut self, connection: &mut Connection, now: Duration) {
        self.write(connection, now);
    }
}

fn add(redis: &mut Socket, period: u64, gains: &[(&str, String)]) -> RedisResult<()> {
    let gains = Argument::list(gains.iter().map(|(class, figures)| args! { class, figures }));
    let (period, life) = (keys::costs(period), PERIODS * PERIOD_SECONDS);
    let arguments = args! { period, life, most_classes: MOST_CLASSES, overflow: OVERFLOW, gains };
    match scripts::costs::ADD.invoke(redis, &arguments) {
        // A refusal, as from a full Redis, is no reason to close the connection.
        Err(error) if error.code().is_some() => Ok(()),
        result => result,
    }
}

fn period_start(seconds: u64) -> u64 {
    seconds - seconds % PERIOD_SECONDS
}

fn encode(Cost { runs, failures, elapsed, cpu, allocations, memory_growth, gvl_wait }: Cost) -> String {
    let [elapsed, cpu, gvl_wait] = [elapsed, cpu, gvl_wait].map(|time| time.as_micros());
    format!("{runs} {failures} {elapsed} {cpu} {allocations} {memory_growth} {gvl_wait}")
}

fn decode(figures: &[u8]) -> Option<Cost> {
    let mut figures = str::from_utf8(figures).ok()?.split(' ');
    let mut next = || figures.next()?.parse::<u64>().ok();
    Some(Cost {
        runs: next()?,
        failures: next()?,
        elapsed: Duration::from_micros(next()?),
        cpu: Duration::from_micros(next()?),
        allocations: next()?,
        memory_growth: next()?,
        // The format began without it.
        gvl_wait: Duration::from_micros(next().unwrap_or(0)),
    })
}
