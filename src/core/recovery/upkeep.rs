//! The upkeep thread: a worker's chores for the whole fleet, such as recovering dead peers.
//!
//! Any of them can be slow, so they are kept off the lease thread, which only starts a round with each renewal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::RedisResult;

use super::orphans;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::reminder::Reminder;
use crate::core::runtime::service::Task;
use crate::core::store::{Connection, Socket, Store, keys};
use crate::core::working_set::Cause;

/// Nothing is urgent about removing what is old.
const ROUNDS_PER_TIDYING: u32 = 12;
const REFUSAL_REMINDER: Duration = Duration::from_secs(600);

const STRIKE_LIFE: Duration = Duration::from_secs(72 * 3600);

/// A feature's work on the upkeep thread. If it fails, it has another try next round.
pub(crate) trait Chore: Send {
    /// A key that exists while there may be work. Each renewal looks for all of these with one command.
    fn sign(&self) -> Option<&'static str> {
        None
    }

    fn run(&mut self, connection: &mut Connection, round: &Round);

    /// The worker is stopping. `now` is as in the last round.
    fn finish(&mut self, _connection: &mut Connection, _now: Duration) {}
}

/// What a chore is told.
pub(crate) struct Round<'a> {
    /// Redis's time since the epoch, at the last renewal.
    pub now: Duration,
    /// What is left then waits for the next round, so that the other chores get their turn.
    pub until: Instant,
    pub diagnostics: &'a Diagnostics,
    has_signs: bool,
    is_for_tidying: bool,
}

/// A chore with no state.
pub(crate) enum Routine {
    /// Removes what is old, about once a minute. A TTL would do that too, but would expose the key to eviction.
    Tidying(Work),
    /// Runs while this key, or another chore's sign, exists.
    OnSign(&'static str, Work),
}

type Work = fn(&mut Socket, &Round) -> RedisResult<()>;

impl Chore for Routine {
    fn sign(&self) -> Option<&'static str> {
        if let Self::OnSign(key, _) = self { Some(key) } else { None }
    }

    fn run(&mut self, connection: &mut Connection, round: &Round) {
        let (is_due, work) = match self {
            Self::Tidying(work) => (round.is_for_tidying, work),
            Self::OnSign(_, work) => (round.has_signs, work),
        };
        if is_due {
            let _ = connection.run(|redis| work(redis, round));
        }
    }
}

/// What a renewal has found for the upkeep thread.
pub(super) struct Renewal {
    /// Redis's time, in milliseconds.
    pub at: u64,
    pub lapsed: Vec<LapsedPeer>,
    /// Some chore's sign exists.
    pub has_signs: bool,
}

pub(super) struct LapsedPeer {
    pub owner: String,
    /// False if an outage silenced it.
    pub has_crashed: bool,
}

/// Where the lease thread leaves its latest renewal, without ever waiting for the upkeep thread.
pub(crate) struct Cue {
    pub waker: Waker,
    pub(super) signs: Vec<&'static str>,
    latest: Mutex<Option<Renewal>>,
}

impl Cue {
    pub(super) fn give(&self, renewal: Renewal) {
        *self.latest.lock() = Some(renewal);
        self.waker.wake();
    }
}

pub(crate) struct Upkeep {
    pub cue: Arc<Cue>,
    /// Between two renewals. No chore goes on for much longer, so that the others get their turn.
    interval: Duration,
    store: Arc<Store>,
    connection: Connection,
    chores: Vec<Box<dyn Chore>>,
    /// Redis's time at the last renewal.
    renewed: Duration,
    tidying: Reminder,
    refusal_reminder: Reminder,
}

impl Upkeep {
    pub fn new(interval: Duration, store: &Arc<Store>, mut chores: Vec<Box<dyn Chore>>) -> Self {
        chores.push(Box::new(Routine::Tidying(trim_strikes)));
        let signs = chores.iter().filter_map(|chore| chore.sign()).collect();
        Self {
            cue: Arc::new(Cue { waker: Waker::default(), signs, latest: Mutex::default() }),
            interval,
            store: Arc::clone(store),
            // The fetch and lease threads report an outage.
            connection: Connection::new(None, store).with_longest_timeout(interval * 2),
            chores,
            renewed: Duration::ZERO,
            tidying: Reminder::every(interval * ROUNDS_PER_TIDYING),
            refusal_reminder: Reminder::every(REFUSAL_REMINDER),
        }
    }
}

impl Task for Upkeep {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let Some(renewal) = self.cue.latest.lock().take() else { return self.interval };
        let (connection, store) = (&mut self.connection, &self.store);
        self.renewed = Duration::from_millis(renewal.at);

        let until = Instant::now() + self.interval;
        let _ =
            connection.run_repeatable(|redis| recover_peers(redis, &renewal, until, store, &mut self.refusal_reminder));
        let (now, has_signs, is_for_tidying) = (self.renewed, renewal.has_signs, self.tidying.take_if_due());
        for chore in &mut self.chores {
            let (until, diagnostics) = (Instant::now() + self.interval, &store.diagnostics);
            chore.run(connection, &Round { now, until, diagnostics, has_signs, is_for_tidying });
        }
        store.check_sentinels(self.interval / 4);
        Duration::ZERO
    }

    fn reset(&mut self) {
        self.connection.close();
    }

    fn finish(&mut self) {
        self.chores.iter_mut().for_each(|chore| chore.finish(&mut self.connection, self.renewed));
    }
}

/// A strike's score is a time in seconds, and three more digits.
fn trim_strikes(redis: &mut Socket, round: &Round) -> RedisResult<()> {
    let oldest = round.now.saturating_sub(STRIKE_LIFE).as_millis() as u64;
    redis::pipe().zrembyscore(keys::STRIKES, "-inf", oldest).ignore_errors().exec(redis)
}

fn recover_peers(
    redis: &mut Socket,
    renewal: &Renewal,
    until: Instant,
    store: &Store,
    refusal_reminder: &mut Reminder,
) -> RedisResult<()> {
    let has_time = || Instant::now() < until;
    for peer in renewal.lapsed.iter().take_while(|_| has_time()) {
        let (owner, cause) = (&peer.owner, Cause::Lapse { before: renewal.at, crashed: peer.has_crashed });
        // One owner whose keys Redis refuses must not strand those after it.
        let refusal = match orphans::recover(redis, owner, cause, Some(&store.diagnostics), has_time) {
            Ok(returned) => returned.refusal,
            Err(error) if error.code().is_some() => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        if let Some(error) = refusal.filter(|_| refusal_reminder.take_if_due()) {
            store.diagnostics.report(Event::Error(format!("Cannot recover the jobs of {owner} yet: {error}")));
        }
    }
    Ok(())
}
