//! The links that count and time jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Edits, Job, Link, Outcome, Push};
use crate::runtime::clock;
use crate::telemetry::jobs::{JobMetrics, Series};

/// Counts each attempt.
pub struct Executions(pub(crate) Arc<JobMetrics>);

pub struct Execution {
    running: usize,
    cpu: Duration,
    expired: bool,
}

impl Link<Outcome> for Executions {
    type State = Execution;

    fn before(&self, job: &Job, edits: &mut Edits) -> Execution {
        let now = Instant::now();
        let running = self.0.begin(&job.queue, &job.class, job.latency(), now);
        Execution { running, cpu: clock::rough_thread_cpu(now), expired: edits.skip_perform }
    }

    fn after(&self, execution: Execution, outcome: &Outcome) {
        let now = Instant::now();
        let cpu = clock::rough_thread_cpu(now).saturating_sub(execution.cpu);
        self.0.end(execution.running, now, cpu, |counts| match outcome {
            Outcome::Success if execution.expired => &mut counts.expired,
            Outcome::Success => &mut counts.succeeded,
            Outcome::Failure(_) => &mut counts.failed,
            Outcome::Interrupted | Outcome::Shutdown(_) => &mut counts.interrupted,
        });
    }
}

/// Counts each new job.
pub struct Enqueues(pub(crate) Arc<JobMetrics>);

impl Link<Push> for Enqueues {
    type State = Option<Series>;

    fn before(&self, job: &Job, _: &mut Edits) -> Option<Series> {
        (!job.is_pushed_again()).then(|| self.0.series(&job.queue, &job.class))
    }

    fn after(&self, series: Option<Series>, push: &Push) {
        match (series, push) {
            (Some(series), Push::Accepted) => self.0.count_enqueue(series, None),
            (Some(series), Push::Rerouted(queue)) => self.0.count_enqueue(series, Some(queue)),
            _ => {}
        }
    }
}
