//! What an operator sees and does: for the Web UI and the `sidekiq-oxide` command.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use redis::{RedisResult, Value, from_redis_value};
use serde::{Deserialize, Serialize};

use crate::core::error::{Error, Result};
use crate::core::recovery::incidents::Incident;
use crate::core::recovery::{incidents, orphans};
use crate::core::runtime::Waker;
use crate::core::store::{Pool, Socket, history, keys, paused};
use crate::core::working_set::{Cause, ReturnedJob, job_fields};
use crate::features::cron::status as cron;
use crate::features::cron::status::EntryStatus;
use crate::features::limits::census as wait_lists;
use crate::features::limits::census::WaitingJobs;
use crate::features::queued;
use crate::features::queued::QueueCensus;
use crate::features::telemetry::sampler::BacklogPoint;

/// After an outage every lease may have lapsed. A live process is back within its longest backoff.
const RECONNECT_TIME: Duration = Duration::from_millis(1500);
const MOST_FIELDS_READ: u64 = 200;

/// The fleet at one moment.
#[derive(Serialize)]
pub struct Status {
    queues: Vec<QueueCensus>,
    limits: Vec<WaitingJobs>,
    paused_classes: Vec<WaitingJobs>,
    processes: Vec<ProcessStatus>,
    cron: Vec<EntryStatus>,
    sets: SetSizes,
    incidents: Vec<Incident>,
    backlog: Vec<BacklogPoint>,
}

/// `None` for a key that is not a sorted set.
#[derive(Serialize)]
struct SetSizes {
    retry: Option<u64>,
    scheduled: Option<u64>,
    dead: Option<u64>,
}

#[derive(Serialize)]
struct ProcessStatus {
    identity: String,
    alive: bool,
    /// Seconds since its last renewal.
    lease_age: Option<f64>,
    /// In its working set now.
    jobs: u64,
    quiet: bool,
    running: u64,
    buffered: u64,
    /// It moves jobs from their queues to wait lists.
    diverts: bool,
    capsules: Vec<CapsuleReport>,
}

#[derive(Serialize, Deserialize)]
struct CapsuleReport {
    name: String,
    running: u64,
    threads: u64,
    /// Why it has no more threads, where their number follows the work.
    bound: Option<String>,
}

/// What a process says of itself at each renewal.
#[derive(Default, Deserialize)]
struct ProcessReport {
    lease: Option<f64>,
    quiet: bool,
    running: u64,
    buffered: u64,
    #[serde(default)]
    diverts: bool,
    #[serde(default)]
    capsules: Vec<CapsuleReport>,
}

/// Reads the whole fleet in a fixed number of round trips.
pub fn status(pool: &Pool) -> Result<Status> {
    pool.run(|redis| {
        let (now, leases) = leases(redis)?;
        let mut queues = queues(redis)?;
        let wait_lists::Census { limits, paused_classes } = wait_lists::read(redis, &mut queues)?;
        Ok(Status {
            limits,
            paused_classes,
            queues,
            processes: processes(redis, leases, now)?,
            sets: set_sizes(redis)?,
            cron: cron::read(redis)?,
            incidents: incidents::read(redis)?,
            backlog: history::read(redis, crate::features::telemetry::keys::BACKLOG)?,
        })
    })
}

/// Returns the jobs of every process whose lease has lapsed, and removes its keys. Gives each one's jobs.
pub fn recover(pool: &Pool, waker: &Waker) -> Result<Vec<(String, Vec<ReturnedJob>)>> {
    let (now, leases) = pool.run(leases)?;
    let lapsed: Vec<_> = leases.into_iter().filter(|(_, deadline)| *deadline < now).collect();
    if !lapsed.is_empty() {
        waker.pause(RECONNECT_TIME);
    }
    let mut recovered = Vec::new();
    for (owner, _) in lapsed.into_iter().take_while(|_| !waker.interrupted()) {
        let cause = Cause::Lapse { before: now as u64, crashed: true };
        let released = pool.run(|redis| orphans::recover(redis, &owner, cause, None, || !waker.interrupted()))?;
        if let Some(error) = released.refusal {
            return Err(Error::Redis(format!("a queue refuses the jobs of {owner}: {error}")));
        } else if released.finished || !released.jobs.is_empty() {
            recovered.push((owner, released.jobs));
        }
    }
    Ok(recovered)
}

fn queues(redis: &mut Socket) -> RedisResult<Vec<QueueCensus>> {
    let mut names: BTreeSet<Vec<u8>> = redis::cmd("SMEMBERS").arg(keys::QUEUES).query(redis)?;
    let paused = paused::read(redis)?.unwrap_or_default();
    names.extend(paused.iter().cloned());
    let (names, mut pipe) = (Vec::from_iter(names), redis::pipe());
    queued::ask(&mut pipe, &names);
    let replies: Vec<Value> = if pipe.is_empty() { Vec::new() } else { pipe.ignore_errors().query(redis)? };
    Ok(queued::read(&names, &paused, &mut replies.into_iter()))
}

fn set_sizes(redis: &mut Socket) -> RedisResult<SetSizes> {
    let mut pipe = redis::pipe();
    let sizes: [Value; 3] =
        pipe.zcard(keys::RETRY).zcard(keys::SCHEDULE).zcard(keys::DEAD).ignore_errors().query(redis)?;
    let [retry, scheduled, dead] = sizes.map(|size| from_redis_value(size).ok());
    Ok(SetSizes { retry, scheduled, dead })
}

/// Redis's time and each lease's deadline, in milliseconds.
fn leases(redis: &mut Socket) -> RedisResult<(f64, Vec<(String, f64)>)> {
    let ((seconds, micros), leases): ((f64, f64), _) =
        redis::pipe().cmd("TIME").zrange_withscores(keys::LEASES, 0, -1).query(redis)?;
    Ok((seconds * 1000.0 + micros / 1000.0, leases))
}

fn processes(redis: &mut Socket, mut leases: Vec<(String, f64)>, now: f64) -> RedisResult<Vec<ProcessStatus>> {
    leases.sort_by(|a, b| a.0.cmp(&b.0));
    let reports: HashMap<String, String> = redis::cmd("HGETALL").arg(keys::PROCESSES).query(redis)?;
    let sizes = working_set_sizes(redis, &leases, now)?;
    let statuses = leases.into_iter().zip(sizes).map(|((identity, deadline), jobs)| {
        let report = reports.get(&identity).and_then(|report| serde_json::from_str(report).ok());
        let ProcessReport { lease, quiet, running, buffered, diverts, capsules } = report.unwrap_or_default();
        let lease_age = lease.map(|lease| (now - (deadline - lease)).max(0.0) / 1000.0);
        ProcessStatus { identity, alive: deadline >= now, lease_age, jobs, quiet, running, buffered, diverts, capsules }
    });
    Ok(statuses.collect())
}

/// A working set also has two epochs and a mark for each struck job that runs, so only its fields tell how many jobs
/// it has. A live process in a flood has too many to read, and they change by the millisecond: its count is rough.
fn working_set_sizes(redis: &mut Socket, leases: &[(String, f64)], now: f64) -> RedisResult<Vec<u64>> {
    if leases.is_empty() {
        return Ok(Vec::new());
    }
    let mut pipe = redis::pipe();
    leases.iter().for_each(|(owner, _)| _ = pipe.hlen(keys::working(owner)));
    let lengths: Vec<u64> = pipe.query(redis)?;
    let mut sizes: Vec<_> = lengths.iter().map(|fields| fields.saturating_sub(2)).collect();

    let is_read = |index: &usize| lengths[*index] <= MOST_FIELDS_READ || leases[*index].1 < now;
    let read: Vec<_> = (0..leases.len()).filter(is_read).collect();
    pipe.clear();
    read.iter().for_each(|index| _ = pipe.hkeys(keys::working(&leases[*index].0)));
    let fields: Vec<Vec<String>> = if read.is_empty() { Vec::new() } else { pipe.query(redis)? };
    read.iter().zip(&fields).for_each(|(index, fields)| sizes[*index] = job_fields(fields).count() as u64);
    Ok(sizes)
}
