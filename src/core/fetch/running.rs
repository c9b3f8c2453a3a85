//! What the watchdog reads of the jobs that threads have taken.

use super::Fetcher;
use crate::core::working_set::Run;
use crate::features::running::RunningJob;

impl Fetcher {
    pub(crate) fn running_jobs(&self) -> Vec<RunningJob> {
        let job = |run: &Run| RunningJob {
            token: run.ticket.token,
            queue: self.queues.name(run.ticket.queue).to_owned(),
            payload: run.payload.clone(),
            since: run.since,
            thread: run.thread,
        };
        self.state.lock().ledger.runs().map(job).collect()
    }

    pub(crate) fn has_cancellation_of_run(&self, token: u64) -> bool {
        let state = &mut *self.state.lock();
        let payload = state.ledger.run_mut(token).and_then(|run| run.payload.as_ref());
        payload.is_some_and(|payload| state.cancellations.include(payload))
    }

    pub(crate) fn has_cancellation_of(&self, job: &RunningJob) -> bool {
        job.is_among(&self.state.lock().cancellations)
    }
}
