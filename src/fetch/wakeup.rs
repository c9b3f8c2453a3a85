//! Idling without polling.
//!
//! No blocking move watches several lists. Instead the fetch connection turns on client tracking, so that
//! Redis announces the first change to each key it has read. A second connection only listens for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use redis::{PushKind, RedisResult, Value};

use super::Fetcher;
use crate::Waker;
use crate::runtime::diagnostics::Event;
use crate::runtime::service::Task;
use crate::store::{Connection, Socket, Store, keys, paused};

/// How long a read blocks before the listener checks whether it should stop.
const LISTEN: Duration = Duration::from_millis(250);
/// The poll that catches a lost wake-up and a dead connection.
const SAFETY_POLL: Duration = Duration::from_secs(1);
/// The poll that stands in for tracking.
const UNTRACKED_POLL: Duration = Duration::from_millis(40);
const UNTRACKED_PAUSED_POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::SeqCst)
    }
}

/// What other threads and the fetch thread tell each other.
#[derive(Default)]
pub(super) struct Signals {
    pub lease_lost: Flag,
    /// The listener's client id in Redis, or zero.
    listener: AtomicU64,
    listener_changed: Flag,
    listener_suspect: Flag,
    heard: Flag,
    paused_changed: Flag,
}

pub(super) struct Listener {
    fetcher: Arc<Fetcher>,
    connection: Connection,
}

impl Listener {
    pub fn new(fetcher: &Arc<Fetcher>, store: &Arc<Store>) -> Self {
        Self { fetcher: Arc::clone(fetcher), connection: Connection::new(None, store) }
    }

    /// False where Redis refuses to give a client id.
    pub fn connect(&mut self) -> crate::Result<bool> {
        let id = self.connection.run(|redis| {
            let id = unless_refused(redis::cmd("CLIENT").arg("ID").query(redis))?;
            redis.set_read_timeout(Some(LISTEN))?;
            Ok(id)
        });
        self.announce(id.as_ref().ok().copied().flatten().unwrap_or(0));
        Ok(id?.is_some())
    }

    fn announce(&self, id: u64) {
        let signals = &self.fetcher.signals;
        if signals.listener.swap(id, Ordering::SeqCst) != id {
            signals.listener_changed.raise();
            self.fetcher.fetch_loop.wake();
        }
    }

    fn hear(&self, changed: Option<Value>) {
        let Fetcher { signals, queues, state, fetch_loop, .. } = &*self.fetcher;
        signals.heard.raise();
        let Some(Ok(Some(changed))) = changed.map(redis::from_redis_value::<Option<Vec<String>>>) else {
            // A flush names no keys, and forgets all that was tracked.
            signals.listener_changed.raise();
            return fetch_loop.wake();
        };
        if changed.iter().any(|key| key == keys::PAUSED) {
            signals.paused_changed.raise();
            fetch_loop.wake();
        }
        let changed = changed.iter().filter_map(|key| queues.id(key.strip_prefix(keys::QUEUE_PREFIX)?));
        state.lock().mark_non_empty(changed, Instant::now());
    }
}

impl Task for Listener {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if self.fetcher.signals.listener_suspect.take() || !self.connection.is_open() {
            self.reset();
            return if self.connect().is_ok() { Duration::ZERO } else { self.connection.backoff() };
        }
        let message = self.connection.run(|redis| match redis.recv_response() {
            Err(error) if error.is_timeout() => Ok(Value::Nil),
            message => message,
        });
        match message {
            Ok(Value::Push { kind: PushKind::Invalidate, mut data }) => self.hear(data.pop()),
            Ok(_) => {}
            Err(_) => return self.connection.backoff(),
        }
        Duration::ZERO
    }

    fn reset(&mut self) {
        self.connection.close();
        self.announce(0);
    }
}

/// The fetch thread's side: keeps tracking on, and polls.
pub(super) struct Watch {
    tracking: bool,
    polled: Instant,
    paused_read: Instant,
    /// The last poll found work that no wake-up had announced yet.
    missed_wakeup: bool,
    paused_is_foreign: bool,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        Self { tracking: false, polled: now, paused_read: now, missed_wakeup: false, paused_is_foreign: false }
    }

    pub fn is_polling(&self) -> bool {
        !self.tracking
    }

    pub fn next_poll(&self) -> Instant {
        self.polled + if self.tracking { SAFETY_POLL } else { UNTRACKED_POLL }
    }

    /// The listener only reads, so it cannot tell that its connection has gone silent.
    fn distrust_listener(fetcher: &Fetcher) {
        fetcher.signals.listener_suspect.raise();
    }

    /// On another server, the listener's id may be some other client's.
    pub fn forget_listener(fetcher: &Fetcher) {
        fetcher.signals.listener.store(0, Ordering::SeqCst);
        Self::distrust_listener(fetcher);
    }

    /// Points this connection's tracking at the listener, and takes no queue for empty.
    pub fn arm(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        fetcher.signals.listener_changed.take();
        let listener = fetcher.signals.listener.load(Ordering::SeqCst);
        let mut track = redis::cmd("CLIENT");
        track.arg("TRACKING").arg("ON").arg("REDIRECT").arg(listener).arg("NOLOOP");
        self.tracking = listener != 0 && unless_refused(track.exec(redis))?.is_some();
        self.missed_wakeup = false;
        fetcher.state.lock().mark_non_empty(fetcher.queues.ids(), Instant::now());
        self.read_paused(redis, fetcher)
    }

    pub fn run_once(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        if fetcher.signals.listener_changed.take() {
            self.arm(redis, fetcher)?;
        }
        let paused_poll = if self.tracking { SAFETY_POLL } else { UNTRACKED_PAUSED_POLL };
        let poll = Instant::now() >= self.next_poll();
        if fetcher.signals.paused_changed.take() || (poll && self.paused_read.elapsed() >= paused_poll) {
            self.read_paused(redis, fetcher)?;
        }
        if poll { self.poll(redis, fetcher) } else { Ok(()) }
    }

    fn poll(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        self.polled = Instant::now();
        if !fetcher.signals.heard.take() && self.missed_wakeup && self.tracking {
            Self::distrust_listener(fetcher);
        }
        let empty: Vec<_> = {
            let mut state = fetcher.state.lock();
            let unreadable: Vec<_> =
                fetcher.queues.ids().filter(|queue| state.queue_states[*queue].unreadable).collect();
            state.mark_non_empty(unreadable, self.polled);
            fetcher.queues.ids().filter(|queue| !state.quiet && !state.queue_states[*queue].maybe_non_empty).collect()
        };
        let keys: Vec<_> = empty.iter().map(|queue| fetcher.queues.key(*queue)).collect();
        self.missed_wakeup = !keys.is_empty() && redis::cmd("EXISTS").arg(keys).query::<usize>(redis)? > 0;
        if self.missed_wakeup {
            fetcher.state.lock().mark_non_empty(empty, Instant::now());
        }
        Ok(())
    }

    fn read_paused(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        let names = paused::read(redis)?;
        if !std::mem::replace(&mut self.paused_is_foreign, names.is_none()) && names.is_none() {
            fetcher.diagnostics.report(Event::Error(paused::FOREIGN_KEY.to_owned()));
        }
        let names = names.unwrap_or_default();
        let paused: Vec<_> = names.iter().filter_map(|name| fetcher.queues.id(str::from_utf8(name).ok()?)).collect();
        self.paused_read = Instant::now();
        let mut state = fetcher.state.lock();
        state.queue_states.iter_mut().for_each(|queue| queue.paused = false);
        paused.iter().for_each(|queue| state.queue_states[*queue].paused = true);
        if !paused.is_empty() {
            state.give_back(|ticket| paused.contains(&ticket.queue), self.paused_read);
        }
        state.look_again(self.paused_read);
        Ok(())
    }
}

/// `None` if Redis answered with an error, as an ACL or a proxy does.
fn unless_refused<T>(reply: RedisResult<T>) -> RedisResult<Option<T>> {
    match reply {
        Err(error) if error.code().is_some() => Ok(None),
        reply => reply.map(Some),
    }
}
