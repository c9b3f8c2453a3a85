//! What happens in Redis, beside the ack, when a job ends.

use std::time::Duration;

use super::Ticket;
use crate::core::outcome::Outcome;
use crate::features::batch::Progress;
use crate::features::unique::Lock;
use crate::features::waiter::Notice;

/// Where a job goes when it leaves the working set.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// The retry set, under this score.
    Retry(f64, Vec<u8>),
    /// The scheduled set, under this score.
    Schedule(f64, Vec<u8>),
    /// The dead set, under this score.
    Dead(f64, Vec<u8>),
    /// The dead set, for a payload that no process can read and live. Redis puts it, as a JSON string, between the
    /// two halves of the entry.
    DeadUnread(f64, Vec<u8>, Vec<u8>),
    /// The front of its queue, or of the wait list that it came from.
    QueueFront,
    /// The back of its queue.
    QueueBack,
    /// The front of its queue, with one more strike.
    QueueFrontWithStrike,
    /// The back of this wait list.
    WaitList(String),
    /// The scheduled set, under this score, until the running twin of the job with this lock has ended.
    BehindTwin(f64, String),
}

/// Applied together with the ack, or not at all. A plain job has none.
#[derive(Default)]
pub struct Effects {
    /// Without one, the job is gone.
    pub destination: Option<Destination>,
    /// For whoever waits for the job.
    pub notices: Vec<Notice>,
    /// For the batch that it belongs to.
    pub progress: Option<Progress>,
    /// For a poison pill, its record in the list of incidents.
    pub pill: Option<String>,
    /// What becomes of a unique job's lock.
    pub lock: Option<Lock>,
    /// For a job that holds slots, how long it had its thread.
    pub(crate) thread_time: Option<Duration>,
    /// A job that holds a rate's slot, and has just started.
    pub(crate) started: Option<Ticket>,
}

impl Effects {
    pub(crate) fn moving_to(destination: Destination) -> Self {
        Self { destination: Some(destination), ..Self::default() }
    }

    /// Adds what follows from the outcome alone. Ruby supplies the rest, since Sidekiq's retry code decides it.
    pub(crate) fn completed_for(mut self, outcome: Outcome) -> Self {
        self.destination = self.destination.or(match outcome {
            Outcome::Returned => Some(Destination::QueueFront),
            Outcome::Abandoned => Some(Destination::QueueFrontWithStrike),
            _ => None,
        });
        self
    }

    /// For a job that another fetcher took. It cannot be moved, but its dead entry is whole without it.
    pub(crate) fn without_working_set(mut self) -> Self {
        self.destination = self.destination.filter(|destination| matches!(destination, Destination::Dead(..)));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Self { destination, notices, progress, pill, lock, thread_time, started } = self;
        destination.is_none()
            && notices.is_empty()
            && progress.is_none()
            && pill.is_none()
            && lock.is_none()
            && thread_time.is_none()
            && started.is_none()
    }

    /// Whether another job or a push may be waiting for this, so that it must not wait for company.
    pub(crate) fn is_urgent(&self) -> bool {
        self.destination.is_some() || self.lock.is_some() || self.thread_time.is_some()
    }

    /// Whether this may be the last of a group of jobs, which is all that anyone waits for.
    pub(crate) fn is_awaited(&self) -> bool {
        !self.notices.is_empty() || self.progress.is_some()
    }

    pub(crate) fn requeues(&self) -> bool {
        use Destination::{QueueBack, QueueFront, QueueFrontWithStrike};
        matches!(self.destination, Some(QueueFront | QueueBack | QueueFrontWithStrike))
    }
}
