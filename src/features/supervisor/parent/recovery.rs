//! Returns a dead worker's jobs at once. Its peers must wait for its lease, but its parent knows that it is dead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use crate::core::error::{Error, Result};
use crate::core::recovery::orphans;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Connection, Election, Socket, Store, keys};
use crate::core::working_set::Cause;
use crate::features::supervisor::channel::WorkerIdentity;

/// Signals and probes wait while the supervisor waits for Redis.
const REDIS_TIMEOUT: Duration = Duration::from_millis(500);
/// The first retry has no pause, since one failure is most often mended by the next connection.
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(250);
/// How long the supervisor puts off its exit for jobs that are not back yet.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// After that, the lease does the work.
const MOST_ATTEMPTS: u32 = 5;
/// Any lease ends before this.
const END_OF_TIME: u64 = u64::MAX;

struct DeadWorker {
    registration: WorkerIdentity,
    /// False if the supervisor killed it. Then only the jobs that it had marked as hung get a strike.
    crashed: bool,
}

pub(super) struct Recovery {
    /// Each dead worker, with the attempts that have failed.
    pending: VecDeque<(DeadWorker, u32)>,
    next_attempt: Instant,
    exit_deadline: Option<Instant>,
    diagnostics: Arc<Diagnostics>,
}

impl Recovery {
    pub fn new(diagnostics: &Arc<Diagnostics>) -> Self {
        Self {
            pending: VecDeque::new(),
            next_attempt: Instant::now(),
            exit_deadline: None,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    pub fn add(&mut self, worker: Option<WorkerIdentity>, crashed: bool) {
        self.pending.extend(worker.map(|registration| (DeadWorker { registration, crashed }, 0)));
    }

    /// Stops at the first failure.
    pub fn run(&mut self) {
        while Instant::now() >= self.next_attempt
            && let Some((worker, failures)) = self.pending.pop_front()
        {
            let Err(error) = self.recover(&worker) else { continue };
            self.next_attempt = Instant::now() + PAUSE_PER_FAILURE * failures;
            if failures + 1 < MOST_ATTEMPTS {
                self.pending.push_back((worker, failures + 1));
            } else {
                self.leave_to_lease(&worker.registration, &error.to_string());
            }
            return;
        }
    }

    /// Once the last worker has ended. False when nothing is left to try or to report.
    pub fn delays_exit(&mut self) -> bool {
        let has_pending = !self.pending.is_empty();
        if *self.exit_deadline.get_or_insert_with(|| Instant::now() + EXIT_WAIT) <= Instant::now() {
            for (worker, _) in std::mem::take(&mut self.pending) {
                self.leave_to_lease(&worker.registration, "Redis did not take them before the supervisor's exit");
            }
        }
        has_pending
    }

    fn leave_to_lease(&self, worker: &WorkerIdentity, cause: &str) {
        let message = format!("The jobs of {} come back only when its lease ends: {cause}", worker.identity);
        self.diagnostics.report(Event::Warn(message));
    }

    /// The connection is closed again, so that no worker inherits it.
    fn recover(&self, DeadWorker { registration: worker, crashed }: &DeadWorker) -> Result<()> {
        let settings = serde_json::from_str(&worker.redis).map_err(|error| Error::Setting(error.to_string()))?;
        let store = Store::new(settings, &self.diagnostics);
        let mut connection = Connection::new(None, &store).with_longest_timeout(REDIS_TIMEOUT);
        let obstacle = connection.run(|redis| self.return_jobs(redis, &worker.identity, *crashed))?;
        obstacle.map_or(Ok(()), |obstacle| Err(Error::Redis(obstacle)))
    }

    /// Returns why some jobs are left, if any are.
    fn return_jobs(&self, redis: &mut Socket, identity: &str, crashed: bool) -> RedisResult<Option<String>> {
        let cause = Cause::Lapse { before: END_OF_TIME, crashed };
        let returned = orphans::recover(redis, identity, cause, Some(&self.diagnostics), || true)?;
        for role in [
            crate::features::schedule::keys::SCHEDULER_ELECTION,
            crate::features::telemetry::keys::SAMPLER_ELECTION,
            crate::features::leader::keys::LEADER_ELECTION,
        ] {
            Election::vacate(redis, role, identity)?;
        }

        let mut pipe = redis::pipe();
        // Sidekiq's Busy page would show the worker and its jobs for another minute.
        pipe.srem(keys::SIDEKIQ_PROCESSES, identity).ignore();
        pipe.unlink(&[identity, &format!("{identity}:work")]).ignore();
        let (lease,): (Option<f64>,) = pipe.zscore(keys::LEASES, identity).query(redis)?;
        Ok(lease.map(|_| returned.refusal.unwrap_or_else(|| "its last fetch was still on its way".to_owned())))
    }
}
