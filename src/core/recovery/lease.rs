//! The lease thread: keeps this process alive in Redis. It does nothing else, since a late renewal has peers run this
//! process's jobs again.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;
use serde_json::json;

use crate::core::fetch::{Fetcher, Load};
use crate::core::runtime::Waker;
use crate::core::runtime::service::Task;
use crate::core::store::{Connection, Script, Socket, Store, keys, script};
use crate::worker::upkeep::Cue;

static RENEW: Script = script!(declared: "renew.lua");

pub(crate) const RENEWALS_PER_LEASE: u32 = 6;
/// A timeout and a backoff together must fit in the grace that renew.lua gives after an outage.
const TIMEOUTS_PER_LEASE: u32 = 4;

pub(crate) struct Lease {
    connection: Connection,
    holder: Holder,
    upkeep: Arc<Cue>,
}

struct Holder {
    owner: String,
    lease: Duration,
    fetcher: Arc<Fetcher>,
    /// Redis's time at the last renewal, in milliseconds.
    renewed: u64,
    /// A lease that ends in here was silenced by an outage, so its jobs earn no strike.
    excused: Option<RangeInclusive<u64>>,
    failures: u32,
}

/// What a renewal has found for the upkeep thread.
pub(crate) struct Renewal {
    /// Redis's time, in milliseconds.
    pub at: u64,
    pub lapsed: Vec<LapsedPeer>,
    /// A process is filling a batch or has left a job undecided, and may have died at it.
    pub has_client_work: bool,
}

pub(crate) struct LapsedPeer {
    pub owner: String,
    /// False if an outage silenced it.
    pub has_crashed: bool,
}

impl Lease {
    pub fn new(owner: &str, lease: Duration, fetcher: &Arc<Fetcher>, store: &Arc<Store>, upkeep: &Arc<Cue>) -> Self {
        let (owner, fetcher) = (owner.to_owned(), Arc::clone(fetcher));
        Self {
            connection: Connection::new(Some("lease"), store).with_longest_timeout(lease / TIMEOUTS_PER_LEASE),
            holder: Holder { owner, lease, fetcher, renewed: 0, excused: None, failures: 0 },
            upkeep: Arc::clone(upkeep),
        }
    }
}

impl Task for Lease {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let next = Instant::now() + self.holder.lease / RENEWALS_PER_LEASE;
        let Ok(renewal) = self.connection.run(|redis| self.holder.renew(redis)) else {
            self.holder.failures += 1;
            return self.connection.backoff();
        };
        if let Some(renewal) = renewal {
            self.upkeep.give(renewal);
        }
        next.saturating_duration_since(Instant::now())
    }
}

impl Holder {
    /// `None` if the lease is gone.
    fn renew(&mut self, redis: &mut Socket) -> RedisResult<Option<Renewal>> {
        let (asked, lease) = (Instant::now(), self.lease.as_millis() as u64);
        let Load { running, buffered, .. } = self.fetcher.load();
        let (quiet, diverts) = (self.fetcher.is_quiet(), self.fetcher.diverts_jobs());
        let status = json!({
            "lease": lease, "quiet": quiet, "running": running, "buffered": buffered, "diverts": diverts,
            "own_fetch": self.fetcher.serves_queues(),
        });
        let mut script = RENEW.key(&[
            keys::LEASES,
            keys::PROCESSES,
            keys::PULSE,
            keys::WAITING_QUEUES,
            crate::features::batch::keys::BATCH_FILLS,
            crate::features::ending::keys::UNDECIDED,
        ]);
        let Some((now, lapsed, waiting_queues, has_client_work)): Option<(_, Vec<_>, Vec<Vec<u8>>, _)> =
            script.arg(&self.owner).arg(lease).arg(status.to_string()).invoke(redis)?
        else {
            self.fetcher.lease_lost();
            return Ok(None);
        };
        self.fetcher.lease_renewed(asked);
        if !waiting_queues.is_empty() {
            self.fetcher.note_waiting_queues(&waiting_queues);
        }
        if std::mem::take(&mut self.failures) > 1 && self.renewed > 0 {
            self.excused = Some(self.renewed + lease / 2..=now + lease);
        }
        self.renewed = now;
        let lapsed = lapsed.into_iter().map(|(owner, deadline): (String, u64)| LapsedPeer {
            owner,
            has_crashed: self.excused.as_ref().is_none_or(|excused| !excused.contains(&deadline)),
        });
        Ok(Some(Renewal { at: now, lapsed: lapsed.collect(), has_client_work }))
    }
}
