//! The fetch thread: the only one that moves jobs into and out of this process's working set.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::capsule_buffer::Conditions;
use super::exchange::{Exchange, NextMove};
use super::restrictions::Restrictions;
use super::standby::Membership;
use super::wakeup::Watch;
use super::{Fetcher, Follower, Sorter};
use crate::core::error::Result;
use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::service::{Service, Task};
use crate::core::runtime::{Waker, gvl};
use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{Connection, Socket, Store};
use crate::core::working_set;
use crate::core::working_set::{Cause, Registration, WorkingSet};

/// Redis has only a few errors for a refused write, so this is never reached in practice.
const MOST_REFUSALS_REMEMBERED: usize = 100;

pub(crate) struct FetchThread {
    pub service: Service,
    /// False where Redis refuses it, so that empty queues are polled.
    pub has_client_tracking: bool,
}

/// Registers this process, so that a setting Redis refuses stops boot, and starts fetching.
pub(crate) fn start(
    fetcher: &Arc<Fetcher>,
    store: &Arc<Store>,
    owner: &str,
    dead_set: DeadSetLimits,
    followers: Vec<Box<dyn Follower>>,
    sorter: Option<Box<dyn Sorter>>,
) -> Result<FetchThread> {
    let session = Session {
        fetcher: Arc::clone(fetcher),
        working_set: WorkingSet::new(owner, &fetcher.queues, dead_set),
        watch: Watch::new(Restrictions::new(followers, Instant::now()), Instant::now()),
        sorter,
        memberships: Membership::of_each_capsule(fetcher, owner),
        reconciled_epoch: 0,
        last_recovery: None,
        resend_refused_at: None,
        reported_refusals: BTreeSet::new(),
    };
    let mut fetch_loop =
        FetchLoop { connection: Connection::new(Some("fetch"), store), store: Arc::clone(store), session };
    fetch_loop.connection.run(|redis| fetch_loop.session.register(redis))?;
    let has_client_tracking = !fetch_loop.session.watch.is_polling();
    let service = Service::start("fetch", &store.diagnostics, fetcher.fetch_loop.clone(), fetch_loop)?;
    Ok(FetchThread { service, has_client_tracking })
}

struct FetchLoop {
    connection: Connection,
    store: Arc<Store>,
    session: Session,
}

impl Task for FetchLoop {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        let reconnecting = !self.connection.is_open();
        let round = self.connection.run(|redis| {
            if reconnecting {
                self.session.register(redis)?;
            }
            self.session.run_once(redis, waker)
        });
        self.store.saves_commands.store(self.session.watch.saves_commands(), Ordering::Relaxed);
        if round.is_err() {
            waker.pause(self.connection.backoff());
        }
        Duration::ZERO
    }

    fn reset(&mut self) {
        self.connection.close();
    }

    fn finish(&mut self) {
        // The second try is for a connection that had died unnoticed.
        let mut close = || self.connection.run(|redis| self.session.close(redis));
        if let Err(error) = close().or_else(|_| close()) {
            self.session.warn_of_unfinished(&error.to_string());
        }
        let mut state = self.session.fetcher.state.lock();
        state.closed = true;
        state.wake_awaiting_redis();
    }
}

struct Session {
    fetcher: Arc<Fetcher>,
    working_set: WorkingSet,
    sorter: Option<Box<dyn Sorter>>,
    watch: Watch,
    memberships: Vec<Membership>,
    /// The last epoch in which the ledger was squared with Redis; zero before the first.
    reconciled_epoch: u64,
    /// The time of the last recovery of this process that it knows of.
    last_recovery: Option<f64>,
    resend_refused_at: Option<Instant>,
    reported_refusals: BTreeSet<String>,
}

impl Session {
    /// Makes one round trip, or sleeps until there may be a reason for one.
    fn run_once(&mut self, redis: &mut Socket, waker: &Waker) -> RedisResult<()> {
        if self.fetcher.lease_lost.load(Ordering::SeqCst) {
            self.register(redis)?;
        }
        self.watch.run_once(redis, &self.fetcher)?;
        self.update_groups(redis)?;
        let conditions = self.conditions();
        let step = {
            let mut state = self.fetcher.state.lock();
            if self.resend_refused_at.take_if(|at| *at <= conditions.now).is_some() {
                state.ledger.resend_refused();
                state.flush_by(conditions.now);
            }
            state.plan(conditions, self.resend_refused_at.into_iter().fold(self.watch.next_poll(), Instant::min))
        };
        match step {
            NextMove::Send(exchange) => self.send(redis, exchange).map(drop),
            NextMove::SleepUntil(wake_at) => redis.await_push(waker, wake_at),
        }
    }

    fn conditions(&self) -> Conditions {
        Conditions { polling: self.watch.is_polling(), saturated: gvl::is_saturated(), now: Instant::now() }
    }

    fn update_groups(&self, redis: &mut Socket) -> RedisResult<()> {
        let conditions = self.conditions();
        let steps: Vec<_> = {
            let state = self.fetcher.state.lock();
            let takes_work = state.fetches(conditions.now) && !conditions.polling;
            let step_of = |capsule: usize| Some((capsule, state.capsules[capsule].group_step(takes_work, conditions)?));
            (0..state.capsules.len()).filter_map(step_of).collect()
        };
        steps
            .into_iter()
            .try_for_each(|(capsule, step)| self.memberships[capsule].apply(step, redis, &self.fetcher, capsule))
    }

    /// False if the epoch was closed, so that the exchange must be sent again.
    fn send(&mut self, redis: &mut Socket, exchange: Exchange) -> RedisResult<bool> {
        let (sent, requests) = (Instant::now(), exchange.fetches.iter().map(|(_, fetch)| &fetch.request));
        let replies = self.write_rules(redis);
        let (Exchange { settlements, starts, .. }, journal) = (&exchange, self.fetcher.journal.get().map(Box::as_ref));
        let replies = replies.and_then(|()| self.working_set.exchange(redis, settlements, starts, requests, journal));
        let replies = replies
            .and_then(|replies| self.watch.restrictions.read_before_jobs_start(redis, &self.fetcher).map(|()| replies));
        let replies = replies.inspect_err(|_| self.fetcher.state.lock().ledger.doubt(exchange.settlements.len()))?;
        let Some(mut replies) = replies else { return self.register(redis).map(|()| false) };

        if !replies.settled.refused.is_empty() {
            self.resend_refused_at.get_or_insert(sent + self.fetcher.lease / 2);
        }
        std::mem::take(&mut replies.settled.errors).into_iter().for_each(|error| self.report_refusal(error));
        if let Some(sorter) = &self.sorter {
            let found =
                replies.fetched.iter().flatten().filter_map(|from| Some((from.queue, from.wait_lists.as_ref()?)));
            let unsorted = found.filter(|(_, found)| found.has_unsorted);
            unsorted.for_each(|(queue, found)| sorter.note_unsorted(queue, found.awaits_sorter));
        }
        let newly_unreadable = self.fetcher.state.lock().complete(exchange, replies, sent, Instant::now());
        for (queue, error) in newly_unreadable {
            let key = self.fetcher.queues.key(queue);
            self.report(Event::Error(format!(
                "The key {key:?} is not a list, so only the other queues are served: {error}"
            )));
        }
        Ok(true)
    }

    fn write_rules(&mut self, redis: &mut Socket) -> RedisResult<()> {
        let key = self.sorter.as_mut().map_or(Ok(None), |sorter| sorter.write_rules(redis))?;
        key.inspect(|key| self.working_set.rules = (*key).into());
        Ok(())
    }

    /// Opens a new epoch, and squares the ledger with Redis. Any reply that was lost or late calls for this.
    fn register(&mut self, redis: &mut Socket) -> RedisResult<()> {
        let asked = Instant::now();
        // Giving back a job that a peer has recovered does nothing, so this also drops a stale buffer.
        self.fetcher.state.lock().give_back(|_| true, asked);
        self.fetcher.lease_lost.store(false, Ordering::SeqCst);
        self.sorter.iter_mut().for_each(|sorter| sorter.start_over());
        let registration = self.working_set.register(redis, self.fetcher.lease)?;
        if self.reconciled_epoch > 0 {
            if !registration.had_lease {
                let message =
                    "This process had lost its lease and has registered again; its running jobs may run twice";
                self.report(Event::Warn(message.to_owned()));
            }
            self.restore_missing(redis, &registration)?;
        }
        {
            let mut state = self.fetcher.state.lock();
            state.ledger.return_unknown(&registration.tickets);
            state.flush_by(asked);
        }
        self.reconciled_epoch = registration.epoch;
        self.fetcher.lease_renewed(asked);
        self.watch.start(redis, &self.fetcher)
    }

    /// A settlement does nothing for a job that is not in the working set. That is right after a recovery, which has
    /// put the job back in its queue. But a failover or a restart can lose the working set too, and stock would then
    /// still write the retry of a running job. So unless a peer has left word of a recovery, such jobs are put back.
    fn restore_missing(&mut self, redis: &mut Socket, found: &Registration) -> RedisResult<()> {
        let working_set_survived = found.created <= self.reconciled_epoch;
        let missing = self.fetcher.state.lock().ledger.missing(&found.tickets, working_set_survived);
        let known = std::mem::replace(&mut self.last_recovery, found.recovered_at);
        let was_recovered = found.recovered_at.is_some() && found.recovered_at != known;

        for (ticket, payload) in missing {
            if was_recovered {
                self.fetcher.state.lock().ledger.disown(ticket.token);
                continue;
            }
            if let Some(run) = self.fetcher.state.lock().ledger.run_mut(ticket.token) {
                run.is_restored = true;
            }
            self.working_set.restore(redis, ticket, &payload)?;
        }
        Ok(())
    }

    /// Sends the last settlements, returns whatever is left, with no strike, and gives up the lease.
    fn close(&mut self, redis: &mut Socket) -> RedisResult<()> {
        self.fetcher.state.lock().ledger.resend_refused();
        loop {
            let exchange = self.fetcher.state.lock().exchange(Vec::new());
            if self.send(redis, exchange)? {
                break;
            }
        }
        self.update_groups(redis)?;
        let returned = working_set::return_jobs(redis, self.working_set.owner(), Cause::Exit, || true)?;
        if !returned.jobs.is_empty() {
            self.report(Event::Info(format!("Pushed {} more jobs back to Redis", returned.jobs.len())));
        }
        returned.refusal.inspect(|error| self.warn_of_unfinished(error));
        Ok(())
    }

    fn report_refusal(&mut self, error: String) {
        let message = format!(
            "Redis refuses a retry, a dead job, a requeue or a notice of a job's end. Such a job is kept, and written \
             once Redis accepts it: {error}"
        );
        if self.reported_refusals.len() < MOST_REFUSALS_REMEMBERED && self.reported_refusals.insert(error) {
            self.report(Event::Error(message));
        }
    }

    fn warn_of_unfinished(&self, cause: &str) {
        self.report(Event::Warn(format!("Unfinished jobs stay in Redis until another process recovers them: {cause}")));
    }

    fn report(&self, event: Event) {
        self.fetcher.diagnostics.report(event);
    }
}
