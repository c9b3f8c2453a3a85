//! The fleet's gauges and counters. One elected process samples them, and only it exposes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{RedisResult, from_redis_value};
use serde::{Deserialize, Serialize};

use super::endpoint;
use super::exposition::{OVERFLOW, Page, label};
use super::keys;
use crate::core::runtime::service::Task;
use crate::core::runtime::{Waker, clock};
use crate::core::store::{Connection, Election, Socket, Store, paused};
use crate::features::batch;
use crate::features::limits::census as wait_lists;
use crate::features::limits::census::WaitingJobs;
use crate::features::queued;
use crate::features::queued::QueueCensus;

const MOST_QUEUES: usize = 1000;
const MOST_LIMITS: usize = 1000;
/// A sample, and the sampler's election, last this many intervals.
const LIFE_IN_INTERVALS: u32 = 3;
const BACKLOG_POINTS: isize = 60;
/// A process that serves metrics through Rack stands for election only while it is being scraped.
const SCRAPED_RECENTLY: Duration = Duration::from_secs(120);
/// The fields of [`keys::INCIDENT_TOTALS`], each with the help text of its counter.
const INCIDENTS: [(&str, &str); 3] = [
    ("crashes", "Processes that died and were recovered, in the whole fleet"),
    ("recoveries", "Jobs returned from dead processes, in the whole fleet"),
    ("pills", "Jobs buried for being interrupted too often, in the whole fleet"),
];

/// One point of the Web UI's chart: the queues that had jobs.
#[derive(Serialize, Deserialize)]
pub(crate) struct BacklogPoint {
    at: f64,
    sizes: BTreeMap<String, u64>,
}

struct Sample {
    stale_at: Instant,
    queues: BTreeMap<String, QueueCensus>,
    waiting: wait_lists::Census,
    batches: batch::BatchCensus,
    sets: [u64; 3],
    processes: usize,
    busy: u64,
    /// In the order of [`INCIDENTS`]. Empty if the key has something else.
    incidents: Vec<Option<u64>>,
}

/// What the sampler thread shares with scrapes.
#[derive(Default)]
pub(crate) struct Samples {
    latest: Mutex<Option<Arc<Sample>>>,
    spent: Mutex<Option<Duration>>,
    scraped: Mutex<Option<Instant>>,
    pushed: AtomicBool,
}

impl Samples {
    pub fn note_scrape(&self) {
        *self.scraped.lock() = Some(Instant::now());
    }

    /// This process pushes its metrics, so its samples are seen without a scrape.
    pub fn note_pushing(&self) {
        self.pushed.store(true, Ordering::Relaxed);
    }

    pub fn write_duration(&self, page: &mut Page) {
        let Some(spent) = *self.spent.lock() else { return };
        page.counter("sampler_duration_seconds", "Time that this process spent sampling", spent.as_secs_f64());
    }

    pub fn write(&self, page: &mut Page) {
        let Some(sample) = self.latest.lock().clone().filter(|sample| Instant::now() < sample.stale_at) else {
            return;
        };

        let mut queues = |name, help, value: fn(&QueueCensus) -> Option<f64>| {
            let rows =
                sample.queues.iter().filter_map(|(name, queue)| Some(([("queue", name.as_str())], value(queue)?)));
            page.gauges(name, help, rows)
        };
        for name in ["queue_size", "jobs_waiting_count"] {
            queues(name, "Jobs in the queue", |queue| Some(queue.size as f64));
        }
        for name in ["queue_latency_seconds", "queue_latency"] {
            queues(name, "Age of the oldest job in the queue, in seconds", |queue| queue.latency);
        }
        queues("oxide_queue_paused", "1 while the queue is paused", |queue| Some(queue.paused.into()));
        let mut limits = |name, help, value: fn(&WaitingJobs) -> Option<f64>| {
            let labelled = sample.waiting.limits.iter().take(MOST_LIMITS);
            page.gauges(name, help, labelled.filter_map(|limit| Some(([("limit", label(&limit.name))], value(limit)?))))
        };
        limits("oxide_limit_waiting_jobs", "Jobs that wait for the limit", |limit| Some(limit.waiting as f64));
        limits("oxide_limit_latency_seconds", "Age of the oldest job that waits for the limit", |limit| limit.latency);
        let mut classes = |name, help, value: fn(&WaitingJobs) -> Option<f64>| {
            let paused = sample.waiting.paused_classes.iter();
            page.gauges(name, help, paused.filter_map(|class| Some(([("class", label(&class.name))], value(class)?))))
        };
        classes("oxide_paused_class_jobs", "Jobs held for the paused class", |class| Some(class.waiting as f64));
        classes("oxide_paused_class_latency_seconds", "Age of the oldest of those jobs", |class| class.latency);
        let batch::BatchCensus { open, oldest_age, succeeded, failed } = sample.batches;
        page.gauge("oxide_batches_open", "Batches that have not finished", Some(open as f64));
        page.gauge("oxide_batch_oldest_age_seconds", "Age of the oldest open batch", oldest_age.or(Some(0.0)));
        let finished = [("succeeded", succeeded), ("failed", failed)];
        let finished = finished.into_iter().map(|(outcome, count)| ([("outcome", outcome)], count as f64));
        page.counters("oxide_batches", "Batches that have finished, in the whole fleet", finished);
        for ((field, help), total) in INCIDENTS.iter().zip(&sample.incidents) {
            // An alert can see the first incident only as a rise from zero.
            page.counter(&format!("oxide_fleet_{field}"), help, total.unwrap_or(0) as f64);
        }
        let [scheduled, retries, dead] = sample.sets.map(|size| Some(size as f64));
        page.gauge("jobs_scheduled_count", "Jobs scheduled for later", scheduled);
        page.gauge("jobs_retry_count", "Jobs waiting for a retry", retries);
        page.gauge("jobs_dead_count", "Jobs in the dead set", dead);
        page.gauge("active_processes", "Sidekiq processes with a heartbeat", Some(sample.processes as f64));
        page.gauge("active_workers_count", "Busy threads at their last heartbeat", Some(sample.busy as f64));
    }
}

pub(crate) struct Sampler {
    connection: Connection,
    election: Election,
    interval: Duration,
    samples: Arc<Samples>,
}

impl Sampler {
    pub fn new(owner: &str, interval: Duration, samples: &Arc<Samples>, store: &Arc<Store>) -> Self {
        samples.spent.lock().get_or_insert_default();
        let election = Election::new(keys::SAMPLER_ELECTION, owner, interval * LIFE_IN_INTERVALS);
        Self { connection: Connection::new(Some("sampler"), store), election, interval, samples: Arc::clone(samples) }
    }
}

impl Task for Sampler {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let scraped = self.samples.scraped.lock().is_some_and(|scraped| scraped.elapsed() < SCRAPED_RECENTLY);
        // A process whose port is taken must not win, or nobody would see the samples.
        if !scraped && !self.samples.pushed.load(Ordering::Relaxed) && !endpoint::is_listening() {
            self.finish();
            return self.interval;
        }
        let (began, previous) = (Instant::now(), self.samples.latest.lock().clone());
        match self.connection.run(|redis| sample(redis, &mut self.election, self.interval, previous.as_deref())) {
            Ok(sample) => {
                if sample.is_some() {
                    *self.samples.spent.lock().get_or_insert_default() += began.elapsed();
                }
                *self.samples.latest.lock() = sample.map(Arc::new);
                clock::jittered(self.interval) + self.interval / 4
            }
            Err(_) => self.connection.backoff(),
        }
    }

    fn finish(&mut self) {
        *self.samples.latest.lock() = None;
        if self.election.is_held() {
            // The election lapses by itself if this fails.
            let _ = self.connection.run(|redis| self.election.leave(redis));
        }
    }
}

type Names = Vec<Vec<u8>>;
type FirstReplies = (Option<String>, Names, redis::Value, Names, u64, u64, u64, redis::Value, u8, u8);

fn sample(
    redis: &mut Socket,
    election: &mut Election,
    interval: Duration,
    previous: Option<&Sample>,
) -> RedisResult<Option<Sample>> {
    if !election.is_held() && !election.acquire(redis)? {
        return Ok(None);
    }
    let (mut first, began) = (redis::pipe(), Instant::now());
    election.renew_in(&mut first);
    first.smembers(keys::QUEUES).smembers(keys::PAUSED).smembers(keys::SIDEKIQ_PROCESSES);
    first.zcard(keys::SCHEDULE).zcard(keys::RETRY).zcard(keys::DEAD);
    first.cmd("HMGET").arg(keys::INCIDENT_TOTALS).arg(&INCIDENTS.map(|(field, _)| field));
    first
        .exists(&crate::features::limits::keys::WAITING_INDEXES)
        .exists(&crate::features::batch::keys::BATCH_SUMMARIES);
    let replies: FirstReplies = first.ignore_errors().query(redis)?;
    let (owner, mut names, paused, processes, scheduled, retries, dead, incidents, waiting_keys, batch_keys) = replies;
    let paused = paused::from_reply(paused)?.unwrap_or_default();
    if !election.confirm(owner.as_deref()) {
        return Ok(None);
    }
    names.extend(paused.iter().cloned());
    names.sort();
    names.dedup();

    let mut second = redis::pipe();
    queued::ask(&mut second, &names);
    processes.iter().for_each(|identity| _ = second.hget(identity, "busy"));
    let sizes = previous.iter().flat_map(|sample| &sample.queues).filter(|(_, queue)| queue.size > 0);
    let backlog =
        BacklogPoint { at: clock::now(), sizes: sizes.map(|(name, queue)| (name.clone(), queue.size)).collect() };
    if previous.is_some() {
        // Each sample carries its predecessor to the chart, which saves a third round trip.
        second.lpush(keys::BACKLOG, serde_json::to_string(&backlog).map_err(std::io::Error::from)?);
    }
    second
        .ltrim(keys::BACKLOG, 0, BACKLOG_POINTS - 1)
        .pexpire(keys::BACKLOG, interval.as_millis() as i64 * BACKLOG_POINTS as i64);
    let mut replies = second.ignore_errors().query::<Vec<redis::Value>>(redis)?.into_iter();

    let mut queues = queued::read(&names, &paused, &mut replies);
    let waiting = if waiting_keys > 0 { wait_lists::read(redis, &mut queues)? } else { Default::default() };
    let batches = if batch_keys > 0 { batch::census(redis)? } else { batch::BatchCensus::default() };
    let queues = capped(queues);
    let busy: Vec<u64> = replies.take(processes.len()).filter_map(|busy| from_redis_value(busy).ok()).collect();
    let (stale_at, sets) = (began + interval * LIFE_IN_INTERVALS, [scheduled, retries, dead]);
    let incidents = from_redis_value(incidents).unwrap_or_default();
    Ok(Some(Sample {
        stale_at,
        queues,
        waiting,
        batches,
        sets,
        processes: busy.len(),
        busy: busy.iter().sum(),
        incidents,
    }))
}

fn capped(queues: Vec<QueueCensus>) -> BTreeMap<String, QueueCensus> {
    let mut labelled = BTreeMap::<String, QueueCensus>::new();
    for queue in queues {
        let name = if labelled.len() < MOST_QUEUES { label(&queue.name) } else { OVERFLOW }.to_owned();
        let merge = |sum: &mut QueueCensus| {
            sum.size += queue.size;
            sum.latency = sum.latency.into_iter().chain(queue.latency).reduce(f64::max);
            sum.paused |= queue.paused;
        };
        labelled.entry(name).and_modify(merge).or_insert(queue);
    }
    labelled
}
