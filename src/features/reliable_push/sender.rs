//! The thread that takes a backlog to Redis.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use redis::RedisError;

use super::CurrentReadings;
use super::backlog::{Backlog, Oldest, UnsentJob};
use super::keys;
use crate::core::error::{Error, Result};
use crate::core::push;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::service::Task;
use crate::core::runtime::{Waker, clock};
use crate::core::store::error_code::has_code;
use crate::core::store::{Argument, Connection, Store, args, scripts};
use crate::features::replicas::{Fate, Replicas};
use crate::features::unique;

/// With these Redis says that it will be back without anyone's help, as in a restart or a failover.
pub const PASSING_CODES: [&str; 6] = ["READONLY", "LOADING", "MASTERDOWN", "NOREPLICAS", "UNBLOCKED", "BUSY"];
/// A connection that fails to open gives us only its message.
const LOGIN_FAILURES: [&str; 4] = ["WRONGPASS", "NOAUTH", "NOPERM", "peer certificate"];

const LONGEST_BACKOFF: Duration = Duration::from_millis(250);
const ORPHAN_INTERVAL: Duration = Duration::from_secs(1);
/// Seconds that Redis keeps a segment's count: for whoever takes over its file, and then for a script still on its way.
const COUNT_LIFE: u64 = 7 * 86_400;
const FINISHED_COUNT_LIFE: u64 = 300;

pub(super) struct Sender {
    backlog: Arc<Backlog>,
    connection: Connection,
    replicas: Arc<Replicas>,
    diagnostics: Arc<Diagnostics>,
    readings: CurrentReadings,
    failures: u32,
    /// Since the backlog was last empty.
    sent: usize,
    looked_for_orphans: Instant,
}

impl Sender {
    pub fn new(
        backlog: &Arc<Backlog>,
        store: &Arc<Store>,
        replicas: &Arc<Replicas>,
        readings: &CurrentReadings,
    ) -> Self {
        Self {
            backlog: Arc::clone(backlog),
            connection: Connection::new(None, store),
            replicas: Arc::clone(replicas),
            diagnostics: Arc::clone(&store.diagnostics),
            readings: Arc::clone(readings),
            failures: 0,
            sent: 0,
            looked_for_orphans: Instant::now(),
        }
    }

    fn send(&mut self, Oldest { segment, sent_before, jobs }: &Oldest, waker: &Waker) -> Result<()> {
        let count_key = format!("{}{segment}", keys::SENT_PREFIX);
        let arguments = args! {
            count: &count_key, life: COUNT_LIFE, before: *sent_before,
            jobs: Argument::list(jobs.iter().map(|job| args! { writes: push::argument(&job.0) })),
            other_keys: push::queue_keys(jobs.iter().flat_map(|job| job.0.iter())),
        };

        let mut is_refused = None;
        let reply: Result<(Vec<usize>, Vec<usize>)> = self.connection.run(|socket| {
            scripts::reliable_push::SEND
                .invoke(socket, &arguments)
                .inspect_err(|error| is_refused = Some(is_refusal(error)))
        });
        self.note_refusal(
            reply
                .as_ref()
                .err()
                .map(ToString::to_string)
                .filter(|cause| is_refused.unwrap_or_else(|| LOGIN_FAILURES.iter().any(|word| cause.contains(word)))),
        );
        self.backlog.is_draining.store(reply.is_ok(), Ordering::SeqCst);
        let (duplicates, buried) = reply?;

        self.report_each(jobs, &duplicates, Event::Info, "is dropped, because another job holds its unique lock");
        if let Some(readings) = self.readings.lock().upgrade() {
            let dropped = duplicates.iter().filter_map(|&place| jobs.get(place));
            dropped.for_each(|job| unique::count_duplicate(&readings, job.payload()));
        }
        self.report_each(jobs, &buried, Event::Error, "is in the dead set: the key that it was for has another type");
        self.await_replicas(waker)?;
        self.sent += jobs.len();
        if self.backlog.confirm(jobs) {
            // Should this fail, the key only lasts longer.
            let shorten = redis::cmd("EXPIRE").arg(&count_key).arg(FINISHED_COUNT_LIFE).clone();
            let _ = self.connection.run(|socket| shorten.exec(socket));
        }
        Ok(())
    }

    /// After an error the jobs are sent again, and Redis's count says whether it has them.
    fn await_replicas(&mut self, waker: &Waker) -> Result<()> {
        let Some(receipt) = self.connection.run(|socket| self.replicas.receipt(socket))? else { return Ok(()) };
        if self.replicas.await_receipt(&receipt, waker) == Some(Fate::Safe) {
            return Ok(());
        }
        self.connection.relocate();
        Err(Error::Redis("its master took them, but no replica has confirmed that".to_owned()))
    }

    fn note_refusal(&self, refusal: Option<String>) {
        let earlier = std::mem::replace(&mut *self.backlog.refusal.lock(), refusal.clone());
        if let (None, Some(cause)) = (earlier, refusal) {
            self.diagnostics.report(Event::Error(format!("Redis refuses the unsent jobs, which are kept: {cause}")));
        }
    }

    fn report_each(&self, jobs: &[UnsentJob], places: &[usize], level: fn(String) -> Event, fate: &str) {
        let named = places.iter().filter_map(|&place| jobs.get(place));
        named.for_each(|job| self.diagnostics.report(level(format!("{} {fate}", job.name()))));
    }

    fn rest(&mut self) -> Duration {
        self.backlog.is_draining.store(false, Ordering::SeqCst);
        self.connection.close();
        if let sent @ 1.. = std::mem::take(&mut self.sent) {
            self.diagnostics.report(Event::Info(format!("Sent {sent} kept jobs to {}", self.backlog.address)));
        }
        ORPHAN_INTERVAL
    }
}

impl Task for Sender {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        if self.looked_for_orphans.elapsed() >= ORPHAN_INTERVAL {
            self.backlog.adopt_orphans();
            self.looked_for_orphans = Instant::now();
        }
        let Some(oldest) = self.backlog.oldest() else { return self.rest() };
        let Err(error) = self.send(&oldest, waker) else {
            self.failures = 0;
            return Duration::ZERO;
        };
        if self.failures == 0 && self.backlog.refusal.lock().is_none() {
            self.diagnostics.report(Event::Warn(format!("Pushes are kept while Redis is unavailable: {error}")));
        }
        self.failures = self.failures.saturating_add(1);
        // Each new push wakes this thread, which must not make it try more often.
        waker.pause(clock::backoff(self.failures, LONGEST_BACKOFF));
        Duration::ZERO
    }

    fn reset(&mut self) {
        self.connection.close();
    }
}

fn is_refusal(error: &RedisError) -> bool {
    error.code().is_some() && !has_code(error, &PASSING_CODES)
}
