//! What happens in Redis, beside the ack, when a job ends.

use crate::Outcome;
use crate::waiter::Notice;

/// Where a job goes when it leaves the working set.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// The retry set, under this score.
    Retry(f64, Vec<u8>),
    /// The dead set, under this score.
    Dead(f64, Vec<u8>),
    /// The dead set, for a payload that no process can read and live. Redis puts it, as a JSON string, between the
    /// two halves of the entry.
    DeadUnread(f64, Vec<u8>, Vec<u8>),
    /// The front of its queue.
    QueueFront,
    /// The back of its queue.
    QueueBack,
    /// The front of its queue, with one more strike.
    QueueFrontWithStrike,
}

/// Applied together with the ack, or not at all. A plain job has none.
#[derive(Default)]
pub struct Effects {
    /// Without one, the job is gone.
    pub destination: Option<Destination>,
    /// For whoever waits for the job.
    pub notices: Vec<Notice>,
    /// For a poison pill, its record in the list of incidents.
    pub pill: Option<String>,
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

    pub(crate) fn is_empty(&self) -> bool {
        self.destination.is_none() && self.notices.is_empty() && self.pill.is_none()
    }

    pub(crate) fn requeues(&self) -> bool {
        use Destination::{QueueBack, QueueFront, QueueFrontWithStrike};
        matches!(self.destination, Some(QueueFront | QueueBack | QueueFrontWithStrike))
    }
}
