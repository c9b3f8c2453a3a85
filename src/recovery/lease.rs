//! The lease thread: keeps this process alive in Redis, and recovers the peers that are not.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;
use serde_json::json;

use super::orphans;
use crate::fetch::{Fetcher, Load};
use crate::runtime::diagnostics::Event;
use crate::runtime::reminder::Reminder;
use crate::runtime::service::Task;
use crate::store::{Connection, Script, Socket, Store, keys, script};
use crate::telemetry::costs::fleet::CostWriter;
use crate::working_set::Cause;
use crate::{Waker, batch};

static RENEW: Script = script!("renew.lua");

const RENEWALS_PER_LEASE: u32 = 6;
/// A timeout and a backoff together must fit in the grace that renew.lua gives after an outage.
const TIMEOUTS_PER_LEASE: u32 = 4;
const REFUSAL_REMINDER: Duration = Duration::from_secs(600);

pub(crate) struct Lease {
    connection: Connection,
    holder: Holder,
    costs: CostWriter,
}

struct Holder {
    owner: String,
    lease: Duration,
    fetcher: Arc<Fetcher>,
    store: Arc<Store>,
    /// Redis's time at the last renewal, in milliseconds.
    renewed: u64,
    /// A lease that ends in here was silenced by an outage, so its jobs earn no strike.
    excused: Option<RangeInclusive<u64>>,
    failures: u32,
    refusal_reminder: Reminder,
}

/// What a renewal has found to look after.
#[derive(Default)]
struct Findings {
    /// Each lapsed lease, with its deadline.
    lapsed: Vec<(String, u64)>,
    has_batch_fills: bool,
}

impl Lease {
    pub fn new(owner: &str, lease: Duration, fetcher: &Arc<Fetcher>, store: &Arc<Store>, costs: CostWriter) -> Self {
        let holder = Holder {
            owner: owner.to_owned(),
            lease,
            fetcher: Arc::clone(fetcher),
            store: Arc::clone(store),
            renewed: 0,
            excused: None,
            failures: 0,
            refusal_reminder: Reminder::every(REFUSAL_REMINDER),
        };
        Self {
            connection: Connection::new(Some("lease"), store).with_longest_timeout(lease / TIMEOUTS_PER_LEASE),
            holder,
            costs,
        }
    }
}

impl Task for Lease {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let (began, lease) = (Instant::now(), self.holder.lease);
        let Ok(Findings { lapsed, has_batch_fills }) = self.connection.run(|redis| self.holder.renew(redis)) else {
            self.holder.failures += 1;
            return self.connection.backoff();
        };
        let next = began + lease / RENEWALS_PER_LEASE;
        // These are tried again next round, and none may keep the renewal waiting for long.
        let _ = self.connection.run(|redis| self.holder.sweep(redis, &lapsed, next));
        if has_batch_fills {
            let _ = self.connection.run(|redis| batch::adopt_fills(redis, next));
        }
        self.costs.write_if_due(&mut self.connection, self.holder.renewed);
        self.holder.store.check_sentinels(lease / RENEWALS_PER_LEASE / 4);
        next.saturating_duration_since(Instant::now())
    }

    fn finish(&mut self) {
        self.costs.write(&mut self.connection, self.holder.renewed);
    }
}

impl Holder {
    fn renew(&mut self, redis: &mut Socket) -> RedisResult<Findings> {
        let (asked, lease) = (Instant::now(), self.lease.as_millis() as u64);
        let Load { running, buffered, .. } = self.fetcher.load();
        let (quiet, diverts) = (self.fetcher.is_quiet(), self.fetcher.diverts_jobs());
        let status = json!({
            "lease": lease, "quiet": quiet, "running": running, "buffered": buffered, "diverts": diverts,
            "own_fetch": self.fetcher.serves_queues(),
        });
        let mut script =
            RENEW.key(&[keys::LEASES, keys::PROCESSES, keys::PULSE, keys::WAITING_QUEUES, keys::BATCH_FILLS]);
        let Some((now, lapsed, waiting_queues, has_batch_fills)): Option<(_, _, Vec<Vec<u8>>, _)> =
            script.arg(&self.owner).arg(lease).arg(status.to_string()).invoke(redis)?
        else {
            self.fetcher.lease_lost();
            return Ok(Findings::default());
        };
        self.fetcher.lease_renewed(asked);
        if !waiting_queues.is_empty() {
            self.fetcher.note_waiting_queues(&waiting_queues);
        }
        if std::mem::take(&mut self.failures) > 1 && self.renewed > 0 {
            self.excused = Some(self.renewed + lease / 2..=now + lease);
        }
        self.renewed = now;
        Ok(Findings { lapsed, has_batch_fills })
    }

    /// Whatever is left at `until` waits for the next round, so that this process's own lease is renewed in time.
    fn sweep(&mut self, redis: &mut Socket, lapsed: &[(String, u64)], until: Instant) -> RedisResult<()> {
        let has_time = || Instant::now() < until;
        for (owner, deadline) in lapsed {
            let crashed = !self.excused.as_ref().is_some_and(|excused| excused.contains(deadline));
            let cause = Cause::Lapse { before: self.renewed, crashed };
            // One owner whose keys Redis refuses must not strand those after it.
            let refusal = match orphans::recover(redis, owner, cause, Some(&self.store.diagnostics), has_time) {
                Ok(released) => released.refusal,
                Err(error) if error.code().is_some() => Some(error.to_string()),
                Err(error) => return Err(error),
            };
            if let Some(error) = refusal.filter(|_| self.refusal_reminder.take_if_due()) {
                self.store.diagnostics.report(Event::Error(format!("Cannot recover the jobs of {owner} yet: {error}")));
            }
            if !has_time() {
                break;
            }
        }
        Ok(())
    }
}
