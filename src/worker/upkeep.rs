//! The upkeep thread: a worker's chores for the whole fleet, such as recovering dead peers.
//!
//! Any of them can be slow, so they are kept off the lease thread, which only starts a round with each renewal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::RedisResult;

use crate::core::recovery::lease::Renewal;
use crate::core::recovery::orphans;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::reminder::Reminder;
use crate::core::runtime::service::Task;
use crate::core::store::evictions::Evictions;
use crate::core::store::{Connection, Socket, Store, ageing};
use crate::core::working_set::Cause;
use crate::features::telemetry::costs::fleet::CostWriter;
use crate::features::{batch, ending};

/// Nothing is urgent about removing what is old.
const ROUNDS_PER_TIDYING: u32 = 12;
const REFUSAL_REMINDER: Duration = Duration::from_secs(600);

/// Where the lease thread leaves its latest renewal, without ever waiting for the upkeep thread.
#[derive(Default)]
pub(crate) struct Cue {
    pub waker: Waker,
    latest: Mutex<Option<Renewal>>,
}

impl Cue {
    pub fn give(&self, renewal: Renewal) {
        *self.latest.lock() = Some(renewal);
        self.waker.wake();
    }
}

pub(crate) struct Upkeep {
    cue: Arc<Cue>,
    /// Between two renewals. No chore goes on for much longer, so that the others get their turn.
    interval: Duration,
    store: Arc<Store>,
    connection: Connection,
    costs: CostWriter,
    evictions: Evictions,
    /// Redis's time at the last renewal, in milliseconds.
    renewed: u64,
    tidying: Reminder,
    refusal_reminder: Reminder,
}

impl Upkeep {
    pub fn new(cue: &Arc<Cue>, interval: Duration, store: &Arc<Store>, costs: CostWriter) -> Self {
        Self {
            cue: Arc::clone(cue),
            interval,
            store: Arc::clone(store),
            // The fetch and lease threads report an outage.
            connection: Connection::new(None, store).with_longest_timeout(interval * 2),
            costs,
            evictions: Evictions::default(),
            renewed: 0,
            tidying: Reminder::every(interval * ROUNDS_PER_TIDYING),
            refusal_reminder: Reminder::every(REFUSAL_REMINDER),
        }
    }
}

impl Task for Upkeep {
    /// A chore that fails is tried again next round.
    fn run_once(&mut self, _: &Waker) -> Duration {
        let Some(renewal) = self.cue.latest.lock().take() else { return self.interval };
        let (connection, store) = (&mut self.connection, &self.store);
        self.renewed = renewal.at;

        // This goes first, as it also replaces a connection that Redis has closed since the last round.
        let _ = connection.run_repeatable(|redis| self.evictions.check(redis, &store.diagnostics));
        let until = Instant::now() + self.interval;
        let _ = connection.run(|redis| recover_peers(redis, &renewal, until, store, &mut self.refusal_reminder));
        if renewal.has_client_work {
            let _ = connection.run(|redis| batch::adopt_fills(redis, until));
            let _ = connection.run(|redis| ending::decide_overdue(redis, until));
        }
        self.costs.write_if_due(connection, self.renewed);
        if self.tidying.take_if_due() {
            let _ = connection.run(|redis| tidy(redis, &renewal, Instant::now() + self.interval, store));
        }
        store.check_sentinels(self.interval / 4);
        Duration::ZERO
    }

    fn reset(&mut self) {
        self.connection.close();
    }

    fn finish(&mut self) {
        self.costs.write(&mut self.connection, self.renewed);
    }
}

fn tidy(redis: &mut Socket, renewal: &Renewal, until: Instant, store: &Store) -> RedisResult<()> {
    ageing::trim_records(redis, Duration::from_millis(renewal.at))?;
    batch::expire(redis, until, &store.diagnostics)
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
            Ok(released) => released.refusal,
            Err(error) if error.code().is_some() => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        if let Some(error) = refusal.filter(|_| refusal_reminder.take_if_due()) {
            store.diagnostics.report(Event::Error(format!("Cannot recover the jobs of {owner} yet: {error}")));
        }
    }
    Ok(())
}
