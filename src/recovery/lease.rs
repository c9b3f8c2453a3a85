//! The lease thread: keeps this process alive in Redis, and recovers the peers that are not.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use redis::RedisResult;
use serde_json::json;

use super::incidents::{self, Incident};
use super::orphans;
use crate::Waker;
use crate::fetch::{Fetcher, Load};
use crate::runtime::diagnostics::Event;
use crate::runtime::service::Task;
use crate::store::{Connection, Script, Store, keys, script};

static RENEW: Script = script!("renew.lua");

const RENEWALS_PER_LEASE: u32 = 6;
/// A timeout and a backoff together must fit in the grace that renew.lua gives after an outage.
const TIMEOUTS_PER_LEASE: u32 = 4;
const REFUSAL_REMINDER: Duration = Duration::from_secs(600);

pub(crate) struct Lease {
    connection: Connection,
    holder: Holder,
}

struct Holder {
    owner: String,
    lease: Duration,
    fetcher: Arc<Fetcher>,
    store: Arc<Store>,
    incidents: Receiver<Incident>,
    /// Redis's time at the last renewal, in milliseconds.
    renewed: u64,
    /// A lease that ends in here was silenced by an outage, so its jobs earn no strike.
    excused: Option<RangeInclusive<u64>>,
    failures: u32,
    refusal_reported: Option<Instant>,
}

impl Lease {
    pub fn new(
        owner: &str,
        lease: Duration,
        fetcher: &Arc<Fetcher>,
        store: &Arc<Store>,
        incidents: Receiver<Incident>,
    ) -> Self {
        let holder = Holder {
            owner: owner.to_owned(),
            lease,
            fetcher: Arc::clone(fetcher),
            store: Arc::clone(store),
            incidents,
            renewed: 0,
            excused: None,
            failures: 0,
            refusal_reported: None,
        };
        Self {
            connection: Connection::new(Some("lease"), store).with_longest_timeout(lease / TIMEOUTS_PER_LEASE),
            holder,
        }
    }
}

impl Task for Lease {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let (began, lease) = (Instant::now(), self.holder.lease);
        let Ok(lapsed) = self.connection.run(|redis| self.holder.renew(redis)) else {
            self.holder.failures += 1;
            return self.connection.backoff();
        };
        let next = began + lease / RENEWALS_PER_LEASE;
        // Both are tried again next round, and neither may keep the renewal waiting for long.
        let _ = self.connection.run(|redis| self.holder.sweep(redis, &lapsed, next));
        let _ = self.holder.store.follow_master(lease / RENEWALS_PER_LEASE / 4);
        next.saturating_duration_since(Instant::now())
    }
}

impl Holder {
    /// Returns the lapsed leases, with their deadlines.
    fn renew(&mut self, redis: &mut redis::Connection) -> RedisResult<Vec<(String, u64)>> {
        let (asked, lease) = (Instant::now(), self.lease.as_millis() as u64);
        let Load { running, buffered, .. } = self.fetcher.load();
        let status =
            json!({ "lease": lease, "quiet": self.fetcher.is_quiet(), "running": running, "buffered": buffered });
        let mut script = RENEW.key(&[keys::LEASES, keys::PROCESSES, keys::PULSE]);
        let Some((now, lapsed)) = script.arg(&self.owner).arg(lease).arg(status.to_string()).invoke(redis)? else {
            self.fetcher.lease_lost();
            return Ok(Vec::new());
        };
        self.fetcher.lease_renewed(asked);
        if std::mem::take(&mut self.failures) > 1 && self.renewed > 0 {
            self.excused = Some(self.renewed + lease / 2..=now + lease);
        }
        self.renewed = now;
        Ok(lapsed)
    }

    fn sweep(&mut self, redis: &mut redis::Connection, lapsed: &[(String, u64)], until: Instant) -> RedisResult<()> {
        for (owner, deadline) in lapsed {
            let crashed = !self.excused.as_ref().is_some_and(|excused| excused.contains(deadline));
            match orphans::recover(redis, owner, self.renewed, crashed) {
                Ok(Some(jids)) if !jids.is_empty() => {
                    self.store.diagnostics.recoveries.add(jids.len() as u64);
                    let message =
                        format!("Recovered {} jobs from dead process {owner}: {}", jids.len(), jids.join(" "));
                    self.store.diagnostics.report(Event::Warn(message));
                    incidents::record(redis, &Incident::recovery(owner, &jids))?;
                }
                Ok(_) => {}
                Err(error) if error.code().is_none() => return Err(error),
                // One owner whose keys Redis refuses must not strand those after it.
                Err(error) if self.refusal_reported.is_none_or(|at| at.elapsed() >= REFUSAL_REMINDER) => {
                    self.refusal_reported = Some(Instant::now());
                    self.store
                        .diagnostics
                        .report(Event::Error(format!("Cannot recover the jobs of {owner} yet: {error}")));
                }
                Err(_) => {}
            }
            if Instant::now() > until {
                break;
            }
        }
        self.incidents.try_iter().try_for_each(|incident| incidents::record(redis, &incident))
    }
}
