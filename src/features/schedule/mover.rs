//! The scheduler thread. One elected process moves due jobs; a second mover, stock or not, does no harm.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use redis::{RedisResult, Value, from_redis_value};

use super::claim::{Claim, Fate, Move, read_due, refusal, score_after};
use super::clock_skew::ClockSkew;
use super::keys;
use super::open_batches::OpenBatches;
use super::{RubyHandoff, SchedulerSettings};
use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::reminder::Reminder;
use crate::core::runtime::service::Task;
use crate::core::runtime::{Waker, clock};
use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{Connection, Election, Socket, Store};

/// The name of its heartbeat.
pub(crate) const HEARTBEAT: &str = "scheduler";
/// Each poll looks this far ahead, so a job scheduled any earlier than that starts on time.
const POLL: Duration = Duration::from_millis(150);
/// Stands in for both polls while the process [saves commands](Store::saves_commands).
const IDLE_POLL: Duration = Duration::from_secs(1);
const SHORTEST_SLEEP: Duration = Duration::from_millis(2);
const FOLLOWER_POLL: Duration = Duration::from_millis(600);
const LONGEST_TERM: Duration = Duration::from_secs(3);
const REFUSAL_REMINDER: Duration = Duration::from_secs(600);

pub(crate) struct Mover {
    connection: Connection,
    rounds: Rounds,
}

struct Rounds {
    settings: SchedulerSettings,
    /// In the order in which they are served next. Taking turns keeps one from starving the other.
    sets: [&'static str; 2],
    lease: Duration,
    election: Election,
    clock_skew: ClockSkew,
    batches: OpenBatches,
    /// The last batch was full, so more is due.
    has_backlog: bool,
    refusals: Reminder,
    store: Arc<Store>,
}

impl Mover {
    pub fn new(
        settings: SchedulerSettings,
        owner: &str,
        lease: Duration,
        dead_set: DeadSetLimits,
        handoff: &Arc<RubyHandoff>,
        store: &Arc<Store>,
    ) -> Self {
        store.diagnostics.heartbeats.beat(HEARTBEAT);
        let rounds = Rounds {
            settings,
            sets: [keys::SCHEDULE, keys::RETRY],
            lease,
            election: Election::new(keys::SCHEDULER_ELECTION, owner, lease.min(LONGEST_TERM)),
            clock_skew: ClockSkew::default(),
            batches: OpenBatches::new(handoff, lease, dead_set),
            has_backlog: false,
            refusals: Reminder::every(REFUSAL_REMINDER),
            store: Arc::clone(store),
        };
        Self { connection: Connection::new(Some("scheduler"), store), rounds }
    }
}

impl Task for Mover {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        let rounds = &mut self.rounds;
        let round = if rounds.batches.is_empty() || (rounds.has_backlog && rounds.batches.has_room()) {
            self.connection
                .run(|redis| rounds.poll(redis))
                .inspect(|_| rounds.store.diagnostics.heartbeats.beat(HEARTBEAT))
        } else {
            // Only a poll renews the elected role. It lapses meanwhile, so a stalled Ruby delays only the batches that it has.
            rounds.batches.await_reply(waker);
            let refusal = self.connection.run(|redis| rounds.batches.tend(redis));
            refusal.map(|refusal| rounds.report(refusal)).map(|()| Duration::ZERO)
        };
        round.unwrap_or_else(|_| self.connection.backoff())
    }

    fn finish(&mut self) {
        self.rounds.store.diagnostics.heartbeats.stop(HEARTBEAT);
        // Both the claims and the role lapse by themselves if this fails.
        let _ = self.connection.run(|redis| {
            self.rounds.election.leave(redis)?;
            self.rounds.batches.give_up(redis)
        });
    }
}

impl Rounds {
    /// Moves one batch from each set. Returns how long they can be left alone.
    fn poll(&mut self, redis: &mut Socket) -> RedisResult<Duration> {
        self.has_backlog = false;
        let is_idle = self.store.saves_commands.load(Ordering::Relaxed);
        let (mut sleep, follower_poll) = if is_idle { (IDLE_POLL, IDLE_POLL) } else { (POLL, FOLLOWER_POLL) };
        if self.clock_skew.is_skewed(redis, &self.store.diagnostics)? {
            self.election.leave(redis)?;
            sleep = follower_poll;
        } else if !self.election.acquire(redis)? {
            return Ok(if self.batches.is_empty() { follower_poll } else { Duration::ZERO });
        }

        self.sets.reverse();
        let now = clock::now();
        for (set, first_due) in self.sets.into_iter().zip(self.first_scores(redis, now + sleep.as_secs_f64())?) {
            match first_due {
                Some(at) if at <= now => {
                    if let Some(has_more) = self.move_batch(redis, set, now)? {
                        self.has_backlog |= has_more;
                        sleep = Duration::ZERO;
                    }
                }
                Some(at) => sleep = sleep.min(Duration::from_secs_f64(at - now).max(SHORTEST_SLEEP)),
                None => {}
            }
        }
        Ok(if self.batches.is_empty() { sleep } else { Duration::ZERO })
    }

    /// Each set's lowest score, if it is no higher than `until`.
    fn first_scores(&mut self, redis: &mut Socket, until: f64) -> RedisResult<Vec<Option<f64>>> {
        let mut pipe = redis::pipe();
        self.sets.iter().for_each(|set| _ = pipe.zrangebyscore_limit_withscores(set, "-inf", until, 0, 1));
        let replies: Vec<Value> = pipe.ignore_errors().query(redis)?;
        let scores = replies.into_iter().map(|reply| match reply {
            Value::ServerError(error) if error.code() == "WRONGTYPE" => {
                self.report(Some(error.to_string()));
                Ok(None)
            }
            reply => Ok(from_redis_value::<Vec<(Vec<u8>, f64)>>(reply.extract_error()?)?.pop().map(|(_, score)| score)),
        });
        scores.collect()
    }

    /// Says whether more is due. `None` if others have taken or claimed all that was.
    fn move_batch(&mut self, redis: &mut Socket, set: &'static str, now: f64) -> RedisResult<Option<bool>> {
        let claim_score = score_after(self.lease);
        if self.settings.through_ruby() {
            if !self.batches.has_room() {
                return Ok(Some(true));
            }
            let (has_more, entries) = read_due(redis, set, now, Some((claim_score, self.lease)))?;
            let outcome = (!entries.is_empty()).then_some(has_more);
            self.batches.add(Claim::at(set, claim_score), entries);
            return Ok(outcome);
        }

        let (has_more, entries) = read_due(redis, set, now, None)?;
        let outcome = (!entries.is_empty()).then_some(has_more);
        let (mut ordinary, mut for_ruby) = (Vec::new(), Vec::new());
        for entry in entries {
            match self.settings.prepare(&entry, now) {
                Some(write) => ordinary.push((entry, [write])),
                None => for_ruby.push(entry),
            }
        }
        let mut due = Claim::on_unclaimed(set, Some(now));
        if !ordinary.is_empty() {
            let moves = ordinary.iter().map(|(entry, write)| Move {
                entry,
                writes: Some(write),
                score_if_it_stays: claim_score,
            });
            self.report(refusal(due.commit(redis, moves, None)?));
        }
        if self.batches.has_room() {
            let mut fates = due.rescore(redis, &for_ruby, claim_score, self.lease)?.into_iter();
            for_ruby.retain(|_| fates.next() == Some(Fate::Done));
            self.batches.add(Claim::at(set, claim_score), for_ruby);
        }
        Ok(outcome)
    }

    fn report(&mut self, refusal: Option<String>) {
        if let Some(error) = refusal.filter(|_| self.refusals.take_if_due()) {
            let message = format!("Redis refuses to move some due jobs, which stay and are tried again: {error}");
            self.store.diagnostics.report(Event::Error(message));
        }
    }
}
