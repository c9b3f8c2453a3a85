//! The ways in which an attempt at a job can end. Ruby uses the same words, as symbols.

/// How an attempt ended. The settlement, the metrics, the span and the waiters all follow this one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It returned.
    Succeeded,
    /// It had expired, so `perform` was not called.
    Skipped,
    /// It stopped early by design, and whoever stopped it has booked what follows.
    Continued,
    /// It failed, and will be tried again.
    Retried,
    /// It goes to the dead set.
    Dead,
    /// It failed for good, and is not kept.
    Discarded,
    /// It was cancelled, and is neither kept nor tried again.
    Cancelled,
    /// It goes back to its queue through no fault of its own, as at the shutdown deadline.
    Returned,
    /// Nobody booked how it ended. It goes back to its queue with a strike, so that it cannot do so for ever.
    Abandoned,
}

const NAMES: [(Outcome, &str); 9] = [
    (Outcome::Succeeded, "succeeded"),
    (Outcome::Skipped, "skipped"),
    (Outcome::Continued, "continued"),
    (Outcome::Retried, "retried"),
    (Outcome::Dead, "dead"),
    (Outcome::Discarded, "discarded"),
    (Outcome::Cancelled, "cancelled"),
    (Outcome::Returned, "returned"),
    (Outcome::Abandoned, "abandoned"),
];

impl Outcome {
    /// The outcome that Ruby calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, own)| *own == name).map(|(outcome, _)| *outcome)
    }

    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(outcome, _)| *outcome == self).map_or("", |(_, name)| name)
    }
}
