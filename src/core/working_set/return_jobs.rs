//! Empties a working set into the queues, when its process ends or has died.

use std::collections::BTreeSet;
use std::fmt;

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use super::job_fields;
use crate::core::payload::Payload;
use crate::core::runtime::{clock, readable};
use crate::core::store::{Argument, Socket, args, keys, scripts};

/// One script returns no more than this, so that Redis is never busy for long.
const JOBS_PER_SCRIPT: usize = 200;
const BYTES_PER_SCRIPT: usize = 1 << 20;
const LONGEST_JID: usize = 64;

/// How many jobs the script handled, the queues and payloads of those that it returned, whether it has finished, and a
/// queue's error. `None` if the owner turned out to be alive.
type ReturnReply = Option<(usize, Vec<(Vec<u8>, Vec<u8>)>, bool, Option<String>)>;

/// Why the jobs go back.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// Their own process is ending.
    Exit,
    /// Their process's lease ended before this time on Redis's clock. Only a crash strikes them; an outage does not.
    Lapse { before: u64, crashed: bool },
}

/// A job that went back. What its payload does not tell is `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReturnedJob {
    pub(crate) jid: Option<String>,
    pub(crate) class: Option<String>,
    pub(crate) queue: Option<String>,
    /// Seconds since it was queued.
    pub(crate) age: Option<f64>,
}

/// What one call achieved.
#[derive(Default)]
pub(crate) struct Returned {
    /// Oldest first.
    pub jobs: Vec<ReturnedJob>,
    /// Whether the owner's keys are gone. They stay if it renewed its lease, or a queue refused a job.
    pub finished: bool,
    /// The error of a queue that refused a job.
    pub refusal: Option<String>,
}

/// Returns an owner's jobs, part by part, for as long as `go_on` says so.
pub(crate) fn return_jobs(
    redis: &mut Socket,
    owner: &str,
    cause: Cause,
    go_on: impl Fn() -> bool,
) -> RedisResult<Returned> {
    let working = keys::working(owner);
    let fields: Vec<String> = redis::cmd("HKEYS").arg(&working).query(redis)?;
    let mut jobs: Vec<_> = job_fields(&fields).collect();
    jobs.sort_by_key(|job| std::cmp::Reverse(job.token));

    let (lapsed_before, crashed) = match cause {
        Cause::Exit => (None, false),
        Cause::Lapse { before, crashed } => (Some(before), crashed),
    };
    let (mut returned, mut rest) = (Returned::default(), jobs.as_slice());
    loop {
        let part = &rest[..rest.len().min(JOBS_PER_SCRIPT)];
        let queues: BTreeSet<_> = part.iter().map(|job| keys::queue(job.queue)).collect();
        let arguments = args! {
            working: &working, rules_to_remove: keys::rules(owner), owner, lapsed_before, crashed,
            budget: BYTES_PER_SCRIPT, fields: Argument::list(part.iter().map(|job| job.text)),
            other_keys: Argument::list(queues.into_iter().chain(keys::signs_of_waiting(owner))),
        };
        let reply: ReturnReply = scripts::working_set::RETURN_JOBS.invoke(redis, &arguments)?;
        let Some((handled, jobs, finished, refusal)) = reply else { break };

        returned.jobs.extend(jobs.iter().map(|(queue, payload)| ReturnedJob::new(queue, payload)));
        (returned.finished, returned.refusal) = (finished, refusal.or(returned.refusal));
        rest = &rest[handled.min(rest.len())..];
        if rest.is_empty() || !go_on() {
            break;
        }
    }
    returned.jobs.reverse();
    Ok(returned)
}

impl ReturnedJob {
    fn new(queue: &[u8], payload: &[u8]) -> Self {
        let job = Payload::read(payload);
        let queued_at = job.as_ref().and_then(|job| job.time("enqueued_at").or_else(|| job.time("created_at")));
        Self {
            jid: job.as_ref().and_then(|job| job.name("jid")),
            class: job.as_ref().and_then(Payload::class),
            queue: Some(String::from_utf8_lossy(queue).into_owned()),
            age: queued_at.map(|at| ((clock::now() - at).max(0.0) * 10.0).round() / 10.0),
        }
    }

    /// As it can stand in a log line.
    pub(crate) fn printable_jid(&self) -> String {
        self.jid.as_ref().map_or_else(|| "(no-jid)".to_owned(), |jid| jid.escape_debug().take(LONGEST_JID).collect())
    }
}

impl fmt::Display for ReturnedJob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [class, queue] = [&self.class, &self.queue].map(|name| name.as_deref().unwrap_or("?").escape_debug());
        let age = self.age.map(|age| format!(", {} old", readable::duration(age))).unwrap_or_default();
        write!(formatter, "{} ({class} in {queue}{age})", self.printable_jid())
    }
}
