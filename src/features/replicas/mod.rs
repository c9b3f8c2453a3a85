//! `wait_for_replicas`: a write that guards a promise reaches a replica before anything acts on it.
//!
//! The writer takes a receipt ([`View`]), and waits with it. One waiting thread at a time probes the master for all of
//! them, on a connection that carries no jobs. A worker stays with an old master for as long as Sidekiq's clients do,
//! but that connection follows the sentinels at once, so it learns that a write is lost while the old master still
//! takes more.

pub(crate) mod keys;
mod prober;
mod shortage;
mod start;
mod view;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
pub(crate) use prober::is_going_without;
use prober::{Finding, LONGEST_WAIT, Prober};
use redis::RedisResult;
pub(crate) use start::attach;
pub use start::{Candidate, Start};
pub use view::View;

use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Pool, RedisSettings, Socket, Store};

/// How long a master that never had a replica is taken to have none.
const STANDALONE_LIFE: Duration = Duration::from_secs(5);
/// A master that has restarted shows no sign of its replicas until they are back, so they are remembered for this long.
const REPLICA_MEMORY: Duration = Duration::from_secs(3600);
/// No write waits longer for a master that cannot be reached.
const LONGEST_DOUBT: Duration = Duration::from_secs(20);

/// What has become of a write.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    /// The replicas have it, or none are wanted, or they have been waited for long enough.
    Safe,
    /// Its master has been replaced by one that lacks it. It must be sent again, on a new connection.
    Lost,
    /// No master could be asked in time.
    #[default]
    Unknown,
}

/// The replicas of one Redis, as one process knows them.
pub struct Replicas {
    /// `None` for one, where the master has any.
    wanted: Option<usize>,
    store: Arc<Store>,
    known: Mutex<Known>,
    prober: Mutex<Prober>,
    latest: Mutex<Finding>,
    has_probed: Condvar,
    /// For the starts of jobs.
    pool: OnceLock<Pool>,
    diagnostics: Arc<Diagnostics>,
}

#[derive(Default)]
struct Known {
    /// A number of replicas is wanted, or the master has been seen with a replica.
    expects_replicas: bool,
    replica_seen_at: Option<Instant>,
    standalone_at: Option<Instant>,
    has_reported_silence: bool,
}

impl Replicas {
    /// Connects only once there is something to wait for.
    pub fn new(wanted: Option<usize>, redis: RedisSettings, diagnostics: &Arc<Diagnostics>) -> Self {
        // The sentinels can promote a replica of which a restarted master knows nothing.
        let wanted = wanted.or(redis.has_sentinels().then_some(1));
        let expects_replicas = wanted.is_some();
        // The connections that carry the writes report outages and moves.
        let store = Store::new(redis, &Arc::default());
        Self {
            wanted,
            known: Mutex::new(Known { expects_replicas, ..Known::default() }),
            prober: Mutex::new(Prober::new(&store, diagnostics)),
            store,
            latest: Mutex::default(),
            has_probed: Condvar::new(),
            pool: OnceLock::new(),
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Later connections use these settings.
    pub fn update(&self, redis: RedisSettings) {
        self.store.update(redis);
    }

    /// Whether a write needs no receipt now.
    pub fn is_idle(&self) -> bool {
        self.wanted == Some(0) || self.known.lock().standalone_at.is_some_and(|at| at.elapsed() < STANDALONE_LIFE)
    }

    /// Whether a write whose connection broke before its receipt must count as lost.
    pub fn are_expected(&self) -> bool {
        self.known.lock().expects_replicas
    }

    /// The receipt for what has just been written on this connection. `None` if there is nothing to wait for.
    pub(crate) fn receipt(&self, redis: &mut Socket) -> RedisResult<Option<View>> {
        if self.is_idle() {
            return Ok(None);
        }
        match redis::cmd("INFO").arg("replication").query::<String>(redis) {
            Err(error) if error.code().is_none() => Err(error),
            info => Ok(self.read_receipt(&info.unwrap_or_default())),
        }
    }

    /// A receipt from the text of `INFO replication`, which is empty if Redis has refused that.
    pub fn read_receipt(&self, info: &str) -> Option<View> {
        let view = View::read(info);
        let receipt = view.clone().filter(|view| self.wanted_of(view) > 0);
        let mut known = self.known.lock();
        // Where replicas are expected, one can attach and be promoted at any moment.
        known.standalone_at = (view.is_none() || (receipt.is_none() && !known.expects_replicas)).then(Instant::now);
        if view.is_none() && known.expects_replicas && !std::mem::replace(&mut known.has_reported_silence, true) {
            let message = "wait_for_replicas has no effect: Redis refuses INFO replication, or gives no offsets there";
            self.diagnostics.report(Event::Error(message.to_owned()));
        }
        receipt
    }

    /// Sleeps until the write's fate is known. `None` if the waker was interrupted first.
    pub fn await_receipt(&self, receipt: &View, waker: &Waker) -> Option<Fate> {
        let (deadline, mut has_relocated) = (Instant::now() + LONGEST_DOUBT, false);
        let mut latest = self.latest.lock();
        while !waker.interrupted() {
            if latest.is_safe && latest.master.has(receipt) {
                return Some(Fate::Safe);
            } else if latest.master.has_dropped(receipt) || !receipt.is_master() {
                return Some(Fate::Lost);
            } else if Instant::now() >= deadline {
                return Some(Fate::Unknown);
            }
            let Some(mut prober) = self.prober.try_lock() else {
                self.has_probed.wait_for(&mut latest, LONGEST_WAIT);
                continue;
            };
            let found = MutexGuard::unlocked(&mut latest, || {
                prober.probe(|master| self.wanted_of(master)).inspect_err(|_| waker.pause(LONGEST_WAIT))
            });
            self.has_probed.notify_all();
            let Ok(found) = found else { continue };
            *latest = found;
            if !latest.master.has(receipt) {
                // Of the two connections, it may be the prober's that is on an old master.
                if std::mem::replace(&mut has_relocated, true) {
                    return Some(Fate::Lost);
                }
                prober.relocate();
            }
        }
        None
    }

    /// While work goes on without replicas, looks whether they are back.
    pub fn look_again(&self) {
        if let Some(mut prober) = self.prober.try_lock().filter(|prober| prober.goes_without()) {
            let _ = prober.probe(|master| self.wanted_of(master));
        }
    }

    fn wanted_of(&self, master: &View) -> usize {
        let mut known = self.known.lock();
        if master.replicas() > 0 {
            (known.expects_replicas, known.replica_seen_at) = (true, Some(Instant::now()));
        }
        let had_replica = known.replica_seen_at.is_some_and(|at| at.elapsed() < REPLICA_MEMORY);
        self.wanted.unwrap_or_else(|| (had_replica || master.is_replicated()).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_restarted_master_is_not_taken_for_one_without_replicas() {
        const ALONE: &str = "role:master\nmaster_replid:a\nmaster_repl_offset:0\n";
        let replicas = |sentinels| {
            let server = json!({ "host": "127.0.0.1", "port": 1, "db": 0 });
            let settings = json!({
                "master": server, "sentinels": vec![&server; sentinels], "connect_timeout": 1, "read_timeout": 1,
                "write_timeout": 1,
            });
            Replicas::new(None, serde_json::from_value(settings).unwrap(), &Arc::default())
        };
        let after_restart = |replicas: Replicas| {
            (replicas.read_receipt(ALONE).is_some(), replicas.known.lock().standalone_at.is_some())
        };
        let has_seen_one = replicas(0);
        has_seen_one.read_receipt(&format!("{ALONE}slave0:state=online,offset=0\n"));
        assert_eq!(
            [replicas(0), replicas(1), has_seen_one].map(after_restart),
            [(false, true), (true, false), (true, false)]
        );
    }
}
