//! The fetch thread: the only one that changes this process's working set.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::Fetcher;
use super::state::Exchange;
use super::wakeup::{Listener, Watch, unless_refused};
use super::working_set::WorkingSet;
use crate::runtime::diagnostics::Event;
use crate::runtime::service::{Service, Task};
use crate::store::{Connection, Store};
use crate::{Result, Waker, waiter};

/// The threads behind a fetcher.
pub(crate) struct Threads {
    pub fetch_loop: Service,
    pub listener: Option<Service>,
}

/// Registers this process, so that a setting Redis refuses stops boot, and starts fetching.
pub(crate) fn start(fetcher: &Arc<Fetcher>, store: &Arc<Store>, owner: &str) -> Result<Threads> {
    let mut listener = Listener::new(fetcher, store);
    let has_queues = !fetcher.queues.ids().is_empty();
    if has_queues {
        listener.connect()?;
    }
    let session = Session {
        fetcher: Arc::clone(fetcher),
        working_set: WorkingSet::new(owner, &fetcher.queues),
        watch: Watch::new(Instant::now()),
        registered_before: false,
        probed: Instant::now(),
    };
    let mut fetch_loop = FetchLoop { connection: Connection::new(Some("fetch"), store), session };
    fetch_loop.connection.run(|redis| fetch_loop.session.register(redis))?;
    let tracking = !fetch_loop.session.watch.is_polling();
    let diagnostics = &store.diagnostics;
    Ok(Threads {
        fetch_loop: Service::start("fetch", diagnostics, fetcher.fetch_loop.clone(), fetch_loop)?,
        listener: tracking.then(|| Service::start("wakeup", diagnostics, Waker::default(), listener)).transpose()?,
    })
}

struct FetchLoop {
    connection: Connection,
    session: Session,
}

impl Task for FetchLoop {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        let reconnecting = !self.connection.is_open();
        let round = self.connection.run(|redis| {
            if reconnecting {
                Watch::forget_listener(&self.session.fetcher);
                self.session.register(redis)?;
            }
            self.session.run_once(redis)
        });
        round.unwrap_or_else(|_| {
            waker.pause(self.connection.backoff());
            Duration::ZERO
        })
    }

    fn reset(&mut self) {
        self.connection.close();
    }

    fn finish(&mut self) {
        // The second try is for a connection that had died unnoticed.
        let mut close = || self.connection.run(|redis| self.session.close(redis));
        if let Err(error) = close().or_else(|_| close()) {
            let message = format!("Unfinished jobs stay in Redis until another process recovers them: {error}");
            self.session.fetcher.diagnostics.report(Event::Warn(message));
        }
    }
}

struct Session {
    fetcher: Arc<Fetcher>,
    working_set: WorkingSet,
    watch: Watch,
    registered_before: bool,
    probed: Instant,
}

impl Session {
    /// After any uncertain reply: fences off what is still on its way, and squares the ledger with Redis.
    fn register(&mut self, redis: &mut redis::Connection) -> RedisResult<()> {
        let (fetcher, asked) = (&self.fetcher, Instant::now());
        // Giving back a job that a peer has recovered does nothing, so this also drops a stale buffer.
        fetcher.state.lock().give_back(|_| true, asked);
        fetcher.signals.lease_lost.take();
        let (survived, in_redis) = self.working_set.register(redis, fetcher.lease)?;
        if std::mem::replace(&mut self.registered_before, true) && !survived {
            let message = "This process had lost its lease and has registered again; its running jobs may run twice";
            fetcher.diagnostics.report(Event::Warn(message.to_owned()));
        }
        {
            let mut state = fetcher.state.lock();
            state.ledger.reconcile(in_redis);
            state.flush_by(asked);
        }
        fetcher.lease_renewed(asked);
        self.watch.arm(redis, fetcher)
    }

    fn run_once(&mut self, redis: &mut redis::Connection) -> RedisResult<Duration> {
        if self.fetcher.signals.lease_lost.take() {
            self.register(redis)?;
        }
        self.watch.run_once(redis, &self.fetcher)?;
        let wake_by = self.return_held(redis)?.into_iter().fold(self.watch.next_poll(), Instant::min);
        let now = Instant::now();
        let plan = self.fetcher.state.lock().plan(self.watch.is_polling(), wake_by, now);
        match plan {
            Ok(exchange) => self.send(redis, exchange).map(|()| Duration::ZERO),
            Err(wake_at) => Ok(wake_at.saturating_duration_since(now)),
        }
    }

    fn send(&mut self, redis: &mut redis::Connection, exchange: Exchange) -> RedisResult<()> {
        let sent = Instant::now();
        waiter::deliver(redis, &exchange.notices)?;
        let request = exchange.fetch.as_ref().map(|fetch| &fetch.request);
        match self.working_set.exchange(redis, &exchange.settlements, request)? {
            Some(fetched) => self.fetcher.state.lock().complete(exchange, fetched, sent, Instant::now()),
            None => self.register(redis)?,
        }
        Ok(())
    }

    /// Returns held jobs once Redis accepts writes, at most twice a lease. Says when to try next.
    fn return_held(&mut self, redis: &mut redis::Connection) -> RedisResult<Option<Instant>> {
        let Some(since) = self.fetcher.state.lock().ledger.held_since() else { return Ok(None) };
        let due = since.max(self.probed) + self.fetcher.lease / 2;
        if Instant::now() < due {
            return Ok(Some(due));
        }
        self.probed = Instant::now();
        // Redis refuses a script without flags whenever it would refuse a write.
        if unless_refused(redis::cmd("EVAL").arg("#!lua\nreturn 1").arg(0).exec(redis))?.is_some() {
            let mut state = self.fetcher.state.lock();
            state.ledger.return_held();
            state.flush_by(self.probed);
        }
        Ok(Some(self.probed + self.fetcher.lease / 2))
    }

    fn close(&mut self, redis: &mut redis::Connection) -> RedisResult<()> {
        let exchange = self.fetcher.state.lock().exchange(None);
        self.send(redis, exchange)?;
        let returned = self.working_set.close(redis)?;
        if returned > 0 {
            self.fetcher.diagnostics.report(Event::Info(format!("Pushed {returned} more jobs back to Redis")));
        }
        Ok(())
    }
}
