//! `reliable_push`: jobs that could not reach Redis are kept, and sent in order once it is back.
//!
//! Ruby makes every healthy push itself. It comes here only after a failure, and for as long as earlier jobs wait.

mod backlog;
mod format;
pub(crate) mod keys;
mod sender;
mod spool;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use backlog::{Backlog, UnsentJob};
use parking_lot::Mutex;
pub use sender::PASSING_CODES;
use sender::Sender;
use spool::Spool;

use crate::core::error::Result;
use crate::core::push::Write;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::service::Service;
use crate::core::store::{RedisSettings, Store};
use crate::features::replicas::Replicas;
use crate::features::telemetry::readings::Readings;
use crate::features::telemetry::unsent::UnsentTotals;

const WAIT_STEP: Duration = Duration::from_millis(10);

/// The metrics of the process as it is now.
type CurrentReadings = Arc<Mutex<Weak<Readings>>>;

/// What a process's buffers share. It is no part of `Process`, which a change of settings replaces.
#[derive(Default)]
pub struct ReliablePush {
    totals: Arc<UnsentTotals>,
    readings: CurrentReadings,
    diagnostics: Arc<Diagnostics>,
}

impl ReliablePush {
    /// Has the process's metrics show what is unsent.
    pub fn show_in(&self, readings: &Arc<Readings>) {
        *readings.unsent.lock() = Arc::clone(&self.totals);
        *self.readings.lock() = Arc::downgrade(readings);
    }

    /// Waits for the next message to log.
    pub fn next_event(&self, waker: &Waker, timeout: Duration) -> Option<Event> {
        self.diagnostics.next_event(waker, timeout)
    }

    /// Starts the buffer for one Redis. With a folder, it begins with the jobs that dead processes left there.
    ///
    /// A process must have only one buffer on a folder: its own locks do not keep it out.
    pub fn open(
        &self,
        address: String,
        redis: RedisSettings,
        folder: Option<PathBuf>,
        replicas: Option<usize>,
    ) -> Result<PushBuffer> {
        let spool = folder.map(|folder| Spool::new(folder, &self.diagnostics));
        let backlog = Arc::new(Backlog::new(address, spool, &self.totals));
        backlog.adopt_orphans();
        let buffer = PushBuffer {
            backlog,
            replicas: Arc::new(Replicas::new(replicas, redis.clone(), &self.diagnostics)),
            store: Store::new(redis, &self.diagnostics),
            readings: Arc::clone(&self.readings),
            sender: Mutex::default(),
        };
        buffer.running_sender()?;
        Ok(buffer)
    }
}

/// The unsent jobs for one Redis, with a thread of its own, so that a Redis that is down holds up no other.
pub struct PushBuffer {
    backlog: Arc<Backlog>,
    store: Arc<Store>,
    replicas: Arc<Replicas>,
    readings: CurrentReadings,
    /// `None` while it is suspended.
    sender: Mutex<Option<(Service, Waker)>>,
}

impl PushBuffer {
    /// Whether a new push must come here too, to stay in order and to be spared a timeout. While Redis answers with a
    /// refusal it must not: the app is to hear of a full Redis or a wrong password, as it does on stock.
    pub fn takes_pushes(&self) -> bool {
        !self.backlog.is_empty() && self.refusal().is_none()
    }

    /// Whether Redis is back and has all but the last few jobs. A new push then does better to wait for those: pushes
    /// that come faster than Redis answers would otherwise keep each other here for good.
    pub fn is_nearly_sent(&self) -> bool {
        self.backlog.is_nearly_sent()
    }

    /// Why Redis, which can be reached, does not take the oldest job.
    pub fn refusal(&self) -> Option<String> {
        self.backlog.refusal.lock().clone()
    }

    /// Keeps all of a push's jobs or none. Returns the mark for [`Self::await_sent`].
    pub fn keep(&self, writes: Vec<Write>) -> Result<u64> {
        let sender = self.running_sender()?;
        let mark = self.backlog.append(UnsentJob::split(writes))?;
        sender.wake();
        Ok(mark)
    }

    /// Ends the thread, so that a supervisor can fork. The next [`Self::keep`] starts another.
    pub fn suspend(&self) {
        let mut sender = self.sender.lock();
        if let Some((thread, _)) = sender.take() {
            // Two senders would confirm the same jobs twice, so this waits for as long as Redis's timeouts take.
            while !thread.join(Instant::now() + WAIT_STEP) {}
        }
    }

    /// Starts the thread again if there are unsent jobs, and says whether there are.
    pub fn resume(&self) -> Result<bool> {
        if self.backlog.is_empty() { Ok(false) } else { self.running_sender().map(|_| true) }
    }

    /// Waits until Redis has the jobs up to the mark, or every job. False if the time is up or the waker interrupted.
    pub fn await_sent(&self, mark: Option<u64>, timeout: Duration, waker: &Waker) -> bool {
        let is_sent = || mark.map_or_else(|| self.backlog.is_empty(), |mark| self.backlog.has_sent(mark));
        let deadline = Instant::now() + timeout;
        while !is_sent() && !waker.interrupted() && Instant::now() < deadline {
            waker.pause(WAIT_STEP);
        }
        is_sent()
    }

    /// Each unsent job's class and jid, oldest first.
    pub fn unsent(&self) -> Vec<String> {
        self.backlog.names()
    }

    /// Later connections use these settings.
    pub fn update(&self, redis: RedisSettings) {
        self.replicas.update(redis.clone());
        self.store.update(redis);
    }

    fn running_sender(&self) -> Result<Waker> {
        let mut sender = self.sender.lock();
        if let Some((_, waker)) = &*sender {
            return Ok(waker.clone());
        }
        let (waker, task) = (Waker::default(), Sender::new(&self.backlog, &self.store, &self.replicas, &self.readings));
        *sender = Some((Service::start("push", &self.store.diagnostics, waker.clone(), task)?, waker.clone()));
        Ok(waker)
    }
}
