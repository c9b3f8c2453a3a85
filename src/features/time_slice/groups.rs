//! Adds up the dealings with the GVL of groups of threads, such as a capsule's.

use std::time::Duration;

/// One group's totals. They outlast its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupTimes {
    /// With the time that the system took to wake a thread whose turn it was, in which no other could have the GVL.
    pub held: Duration,
    /// Having it or waiting for it.
    pub wanted: Duration,
    pub turns: u64,
}

impl GroupTimes {
    /// A thread has waited, and for the end of that time the GVL was free.
    pub(super) fn add_turn(&mut self, waited: Duration, free_for: Duration) {
        self.turns += 1;
        self.wanted += waited;
        self.held += waited.min(free_for);
    }

    pub(super) fn add_ownership(&mut self, held: Duration) {
        self.wanted += held;
        self.held += held;
    }
}
