//! The lease thread: keeps this process alive in Redis. It does nothing else, since a late renewal has peers run this
//! process's jobs again.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;
use serde_json::json;

use super::upkeep::{Cue, LapsedPeer, Renewal};
use crate::core::fetch::{Fetcher, WaitListAccess};
use crate::core::runtime::Waker;
use crate::core::runtime::service::Task;
use crate::core::store::{Argument, Connection, Socket, Store, args, keys, scripts};

pub(crate) const RENEWALS_PER_LEASE: u32 = 6;
/// A timeout and a backoff together must fit in the grace that renew.lua gives after an outage.
const TIMEOUTS_PER_LEASE: u32 = 4;

pub(crate) struct Lease {
    connection: Connection,
    renewer: Renewer,
    upkeep: Arc<Cue>,
}

struct Renewer {
    owner: String,
    lease: Duration,
    fetcher: Arc<Fetcher>,
    /// Redis's time at the last renewal, in milliseconds.
    renewed: u64,
    /// A lease that ends in here was silenced by an outage, so its jobs earn no strike.
    excused: Option<RangeInclusive<u64>>,
    failures: u32,
}

impl Lease {
    pub fn new(owner: &str, lease: Duration, fetcher: &Arc<Fetcher>, store: &Arc<Store>, upkeep: &Arc<Cue>) -> Self {
        let (owner, fetcher) = (owner.to_owned(), Arc::clone(fetcher));
        Self {
            connection: Connection::new(Some("lease"), store).with_longest_timeout(lease / TIMEOUTS_PER_LEASE),
            renewer: Renewer { owner, lease, fetcher, renewed: 0, excused: None, failures: 0 },
            upkeep: Arc::clone(upkeep),
        }
    }
}

impl Task for Lease {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let next = Instant::now() + self.renewer.lease / RENEWALS_PER_LEASE;
        let Ok(renewal) = self.connection.run(|redis| self.renewer.renew(redis, &self.upkeep.signs)) else {
            self.renewer.failures += 1;
            return self.connection.backoff();
        };
        if let Some(renewal) = renewal {
            self.upkeep.give(renewal);
        }
        next.saturating_duration_since(Instant::now())
    }
}

impl Renewer {
    /// `None` if the lease is gone.
    fn renew(&mut self, redis: &mut Socket, signs: &[&str]) -> RedisResult<Option<Renewal>> {
        let (asked, lease) = (Instant::now(), self.lease.as_millis() as u64);
        let fetch = self.fetcher.status();
        let status = json!({
            "lease": lease, "quiet": fetch.is_quiet, "running": fetch.running_in_all(), "buffered": fetch.buffered,
            "diverts": fetch.diverts, "own_fetch": fetch.serves_queues(), "capsules": fetch.capsules,
        });
        let arguments = args! {
            owner: &self.owner, lease, report: status.to_string(),
            waiting_queues: keys::WAITING_QUEUES, signs_of_work: Argument::list(signs),
        };
        let Some((now, lapsed, waiting_queues, has_signs)): Option<(_, Vec<_>, Vec<Vec<u8>>, _)> =
            scripts::recovery::RENEW.invoke(redis, &arguments)?
        else {
            self.fetcher.lease_lost();
            return Ok(None);
        };
        self.fetcher.lease_renewed(asked);
        WaitListAccess(&self.fetcher).note_waiting(&waiting_queues);
        if std::mem::take(&mut self.failures) > 1 && self.renewed > 0 {
            self.excused = Some(self.renewed + lease / 2..=now + lease);
        }
        self.renewed = now;
        let lapsed = lapsed.into_iter().map(|(owner, deadline): (String, u64)| LapsedPeer {
            owner,
            has_crashed: self.excused.as_ref().is_none_or(|excused| !excused.contains(&deadline)),
        });
        Ok(Some(Renewal { at: now, lapsed: lapsed.collect(), has_signs }))
    }
}
