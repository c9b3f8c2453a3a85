//! The scheduler thread. One elected process moves due jobs; a second mover, stock or not, does no harm.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::claim::rescore;
use super::{RubyHandoff, SchedulerSettings};
use crate::Waker;
use crate::runtime::clock;
use crate::runtime::service::Task;
use crate::store::{Connection, Election, Script, Store, keys, script};

static MOVE: Script = script!("move.lua");

const SETS: [&str; 2] = [keys::RETRY, keys::SCHEDULE];
/// Each poll looks this far ahead, so a job scheduled any earlier than that starts on time.
const POLL: Duration = Duration::from_millis(150);
const SHORTEST_SLEEP: Duration = Duration::from_millis(2);
const FOLLOWER_POLL: Duration = Duration::from_millis(600);
const LONGEST_TERM: Duration = Duration::from_secs(3);
const BATCH_ENTRIES: usize = 200;
/// A crash repeats at most this many pushes through Ruby.
const RUBY_BATCH_ENTRIES: usize = 50;
const BATCH_BYTES: usize = 256 << 10;
const LAST_OUTCOME_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Mover {
    connection: Connection,
    rounds: Rounds,
}

struct Rounds {
    settings: SchedulerSettings,
    lease: Duration,
    election: Election,
    handoff: Arc<RubyHandoff>,
    /// How many entries to read from each set, going by the size of the last ones.
    limits: [usize; 2],
    first_set: usize,
    claim: Option<Claim>,
}

/// Entries that are with Ruby.
struct Claim {
    set: &'static str,
    entries: Vec<Vec<u8>>,
    /// More than one while a renewal may or may not have landed.
    scores: RangeInclusive<f64>,
    renewed: Instant,
    done: Option<Vec<bool>>,
}

impl Mover {
    pub fn new(
        settings: SchedulerSettings,
        owner: &str,
        lease: Duration,
        handoff: &Arc<RubyHandoff>,
        store: &Arc<Store>,
    ) -> Self {
        store.diagnostics.scheduler_poll.beat();
        let election = Election::new(keys::SCHEDULER_ELECTION, owner, lease.min(LONGEST_TERM));
        let rounds = Rounds {
            settings,
            lease,
            election,
            handoff: Arc::clone(handoff),
            limits: [1; 2],
            first_set: 0,
            claim: None,
        };
        Self { connection: Connection::new(Some("scheduler"), store), rounds }
    }
}

impl Task for Mover {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        let rounds = &mut self.rounds;
        if let Some(claim) = rounds.claim.as_mut().filter(|claim| claim.done.is_none()) {
            claim.done = rounds.handoff.outcome(waker, rounds.lease / 4);
        }
        let round = self
            .connection
            .run(|redis| if rounds.claim.is_some() { rounds.tend_claim(redis) } else { rounds.poll(redis) });
        let Ok(sleep) = round else { return self.connection.backoff() };
        if rounds.claim.is_none() {
            self.connection.store().diagnostics.scheduler_poll.beat();
        }
        sleep
    }

    fn finish(&mut self) {
        self.connection.store().diagnostics.scheduler_poll.stop();
        // Both the claim and the election lapse by themselves if this fails.
        let _ = self.connection.run(|redis| self.rounds.hand_over(redis));
    }
}

impl Rounds {
    fn poll(&mut self, redis: &mut redis::Connection) -> RedisResult<Duration> {
        if !self.election.acquire(redis)? {
            return Ok(FOLLOWER_POLL);
        }
        // Taking turns keeps one set from starving the other.
        self.first_set ^= 1;
        let mut sleep = POLL;
        for set in [self.first_set, self.first_set ^ 1] {
            sleep = sleep.min(self.move_batch(redis, set)?);
        }
        Ok(sleep)
    }

    /// Returns how long the set can be left alone.
    fn move_batch(&mut self, redis: &mut redis::Connection, index: usize) -> RedisResult<Duration> {
        let (set, limit, now) = (SETS[index], self.limits[index], clock::now());
        let mut range = redis::cmd("ZRANGE");
        range.arg(set).arg("-inf").arg(now + POLL.as_secs_f64()).arg("BYSCORE").arg("LIMIT").arg(0).arg(limit);
        let found: Vec<(Vec<u8>, f64)> = range.arg("WITHSCORES").query(redis)?;
        let largest = found.iter().map(|(entry, _)| entry.len().max(1)).max().unwrap_or(BATCH_BYTES);
        let most = if self.settings.through_ruby() { RUBY_BATCH_ENTRIES } else { BATCH_ENTRIES };
        self.limits[index] = (BATCH_BYTES / largest).clamp(1, most.min(limit * 8));

        let next = found.iter().find(|(_, score)| *score > now).map(|(_, score)| Duration::from_secs_f64(score - now));
        let due: Vec<_> = found.into_iter().filter(|(_, score)| *score <= now).map(|(entry, _)| entry).collect();
        if due.is_empty() {
            return Ok(next.map_or(POLL, |next| next.max(SHORTEST_SLEEP)));
        }
        let for_ruby = self.move_natively(redis, set, due, now)?;
        if self.claim.is_none() {
            let score = now + self.lease.as_secs_f64();
            let entries = rescore(redis, set, &for_ruby, f64::NEG_INFINITY..=now, Some(score))?;
            if !entries.is_empty() {
                self.handoff.send(entries.clone());
                self.claim = Some(Claim { set, entries, scores: score..=score, renewed: Instant::now(), done: None });
            }
        }
        Ok(Duration::ZERO)
    }

    /// Returns the entries that need Ruby.
    fn move_natively(
        &self,
        redis: &mut redis::Connection,
        set: &str,
        due: Vec<Vec<u8>>,
        now: f64,
    ) -> RedisResult<Vec<Vec<u8>>> {
        let (mut script, mut queues, mut for_ruby, mut bytes) = (MOVE.key(set), BTreeSet::new(), Vec::new(), 0);
        script.key(keys::QUEUES).arg(now);
        for entry in due {
            bytes += entry.len();
            match self.settings.prepare(&entry, now) {
                Some(job) => {
                    queues.insert(keys::queue(&job.queue));
                    script.arg(job.queue).arg(entry).arg(job.payload);
                }
                None => for_ruby.push(entry),
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        if !queues.is_empty() {
            for_ruby.extend(script.key(queues).invoke::<Vec<Vec<u8>>>(redis)?);
        }
        Ok(for_ruby)
    }

    /// Removes what Ruby has pushed, or keeps the claim alive. The election lapses meanwhile, so that a stalled Ruby
    /// holds up this batch only.
    fn tend_claim(&mut self, redis: &mut redis::Connection) -> RedisResult<Duration> {
        let Some(claim) = &mut self.claim else { return Ok(Duration::ZERO) };
        if let Some(done) = &claim.done {
            let pushed: Vec<_> =
                claim.entries.iter().zip(done).filter(|(_, done)| **done).map(|(entry, _)| entry).collect();
            rescore(redis, claim.set, &pushed, claim.scores.clone(), None)?;
            self.claim = None;
        } else if claim.renewed.elapsed() >= self.lease / 4 {
            let score = clock::now() + self.lease.as_secs_f64();
            claim.scores = *claim.scores.start()..=score;
            rescore(redis, claim.set, &claim.entries, claim.scores.clone(), Some(score))?;
            (claim.scores, claim.renewed) = (score..=score, Instant::now());
        }
        Ok(Duration::ZERO)
    }

    fn hand_over(&mut self, redis: &mut redis::Connection) -> RedisResult<()> {
        if self.election.is_held() {
            self.election.leave(redis)?;
        }
        let Some(claim) = &mut self.claim else { return Ok(()) };
        if self.handoff.recall() {
            return rescore(redis, claim.set, &claim.entries, claim.scores.clone(), Some(clock::now())).map(drop);
        }
        claim.done = claim.done.take().or_else(|| self.handoff.outcome(&Waker::default(), LAST_OUTCOME_WAIT));
        self.tend_claim(redis).map(drop)
    }
}
