//! Asks every worker about its running jobs, from any process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::keys;
use super::requests::{Answer, ListedJob, MOST_OPEN, Request};
use crate::core::error::{Error, Result};
use crate::core::runtime::Waker;
use crate::core::store::Pool;

/// Only a worker that is dead or cut off makes the asker wait this long.
const ANSWER_WAIT: Duration = Duration::from_millis(900);
const POLL: Duration = Duration::from_millis(2);

/// What the fleet has answered.
#[derive(Default, Serialize)]
pub struct Listing {
    /// Oldest first.
    jobs: Vec<ListedJob>,
    /// The workers that have a lease, and did not answer in time.
    unanswered: Vec<String>,
    #[serde(skip)]
    has_class: bool,
}

/// The running jobs, or only those with this id.
pub fn list(pool: &Pool, jid: Option<String>, backtrace: bool, waker: &Waker) -> Result<Listing> {
    ask(pool, &Request { id: new_id(), jid, backtrace, ..Request::default() }, waker)
}

/// Starts to stop the running jobs with this id, and says whether there were any.
pub fn cancel(pool: &Pool, jid: String, waker: &Waker) -> Result<bool> {
    let request = Request { id: new_id(), jid: Some(jid), cancel: true, ..Request::default() };
    Ok(!ask(pool, &request, waker)?.jobs.is_empty())
}

/// Whether the app of some worker has this class.
pub fn has_class(pool: &Pool, name: String, waker: &Waker) -> Result<bool> {
    // No job has that id, so none is listed.
    let request = Request { id: new_id(), jid: Some(name.clone()), class: Some(name), ..Request::default() };
    Ok(ask(pool, &request, waker)?.has_class)
}

/// The time and the pid are in it because forked processes share the state of their random numbers.
fn new_id() -> String {
    format!("{:016x}{:x}{:x}", rand::random::<u64>(), std::process::id(), crate::core::runtime::clock::now().to_bits())
}

fn ask(pool: &Pool, request: &Request, waker: &Waker) -> Result<Listing> {
    let too_many = || Error::Redis(format!("{MOST_OPEN} requests about running jobs are open already"));
    let workers = pool.run(|redis| request.ask(redis))?.ok_or_else(too_many)?;
    let (key, deadline) = (keys::answers(&request.id), Instant::now() + ANSWER_WAIT);
    let answers = loop {
        let is_over = waker.interrupted() || Instant::now() >= deadline;
        if is_over || pool.run(|redis| redis::cmd("HLEN").arg(&key).query::<usize>(redis))? >= workers.len() {
            let answers: BTreeMap<String, Vec<u8>> = pool.run(|redis| redis::cmd("HGETALL").arg(&key).query(redis))?;
            // A worker that booted after the request answers too, so enough answers may still lack one that was expected.
            if is_over || workers.iter().all(|worker| answers.contains_key(worker)) {
                break answers;
            }
        }
        waker.pause(POLL);
    };

    let unanswered: Vec<_> = workers.into_iter().filter(|worker| !answers.contains_key(worker)).collect();
    // A worker that is only slow must still hear of a cancellation.
    if unanswered.is_empty() || !request.cancel {
        pool.run(|redis| request.remove(redis))?;
    }
    let readable: Vec<Answer> = answers.values().filter_map(|answer| serde_json::from_slice(answer).ok()).collect();
    Ok(Listing { has_class: readable.iter().any(|answer| answer.has_class), jobs: oldest_first(readable), unanswered })
}

/// Workers answer at different times, so each job's age is brought forward to that of the last answer.
fn oldest_first(answers: Vec<Answer>) -> Vec<ListedJob> {
    let latest = answers.iter().map(|answer| answer.as_of_ms).max().unwrap_or_default();
    let mut jobs = Vec::new();
    for answer in answers {
        let lag = Duration::from_millis(latest - answer.as_of_ms).as_secs_f64();
        jobs.extend(answer.jobs.into_iter().map(|job| ListedJob { seconds: job.seconds + lag, ..job }));
    }
    jobs.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    jobs
}
