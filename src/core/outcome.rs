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

impl Outcome {
    /// The outcome that Ruby calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "succeeded" => Self::Succeeded,
            "skipped" => Self::Skipped,
            "continued" => Self::Continued,
            "retried" => Self::Retried,
            "dead" => Self::Dead,
            "discarded" => Self::Discarded,
            "cancelled" => Self::Cancelled,
            "returned" => Self::Returned,
            "abandoned" => Self::Abandoned,
            _ => return None,
        })
    }
}
