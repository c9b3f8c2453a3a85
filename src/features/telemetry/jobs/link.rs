//! The links that count and time jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::core::job::{Edits, Job};
use crate::core::middleware::{Ending, Link, PushResult};
use crate::core::outcome::Outcome;
use crate::core::runtime::{clock, gvl};
use crate::features::telemetry::jobs::{Attempt, JobMetrics, Series, Usage};
use crate::features::time_slice::allocations;

/// Counts each attempt.
pub struct Executions(pub(crate) Arc<JobMetrics>);

pub struct AttemptTiming {
    attempt: Attempt,
    cpu: Duration,
    gvl_wait: Option<Duration>,
    allocations: Option<allocations::StartCount>,
}

impl Link<Ending> for Executions {
    type State = AttemptTiming;

    fn before(&self, job: &Job, _: &mut Edits) -> AttemptTiming {
        let now = Instant::now();
        let attempt = self.0.begin(&job.queue, &job.class, job.latency(), now);
        AttemptTiming {
            attempt,
            cpu: clock::rough_thread_cpu(now),
            gvl_wait: gvl::total_wait(),
            allocations: allocations::StartCount::read(now),
        }
    }

    fn after(&self, timing: AttemptTiming, ending: &Ending) {
        let now = Instant::now();
        let cpu = clock::rough_thread_cpu(now).saturating_sub(timing.cpu);
        let waited = gvl::total_wait().zip(timing.gvl_wait).map(|(after, before)| after.saturating_sub(before));
        let allocations = timing.allocations.and_then(|start| start.until(now, cpu));
        self.0.end(timing.attempt, now, Usage { cpu, gvl_wait: waited, allocations }, |counts| match ending.outcome {
            Outcome::Succeeded => &mut counts.succeeded,
            Outcome::Skipped => &mut counts.expired,
            Outcome::Retried | Outcome::Dead | Outcome::Discarded => &mut counts.failed,
            Outcome::Continued | Outcome::Cancelled | Outcome::Returned | Outcome::Abandoned => &mut counts.interrupted,
        });
    }
}

/// Counts each new job that client middleware sends to another queue.
pub struct Reroutes(pub(crate) Arc<JobMetrics>);

impl Link<PushResult> for Reroutes {
    type State = Option<Series>;

    fn before(&self, job: &Job, _: &mut Edits) -> Option<Series> {
        (!job.is_pushed_again()).then(|| self.0.series(&job.queue, &job.class))
    }

    fn after(&self, from: Option<Series>, push: &PushResult) {
        if let (Some(from), PushResult::Rerouted(queue)) = (from, push) {
            self.0.count_reroute(from, queue);
        }
    }
}
