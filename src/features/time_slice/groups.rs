//! Adds up the dealings with the GVL of groups of threads, such as a capsule's.

use std::time::Duration;

/// A wait for a lock is known only at its end, and a longer one would distort the present.
const LONGEST_WAIT_COUNTED: Duration = Duration::from_secs(10);

/// One group's totals. They outlast its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupTimes {
    /// With the time that the system took to wake a thread whose turn it was, in which no other could have the GVL.
    pub owned: Duration,
    /// Having it, or waiting for it or for a lock that another job has. Under a busy GVL, most of the line can stand
    /// at a lock such as the logger's, whose owner waits for the GVL.
    pub wanted: Duration,
    pub turns: u64,
}

impl GroupTimes {
    /// A thread has waited, and for the end of that time the GVL was free.
    pub(super) fn add_turn(&mut self, waited: Duration, free_for: Duration) {
        self.turns += 1;
        self.wanted += waited;
        self.owned += waited.min(free_for);
    }

    pub(super) fn add_wait_for_peer(&mut self, waited: Duration) {
        self.wanted += waited.min(LONGEST_WAIT_COUNTED);
    }

    pub(super) fn add_ownership(&mut self, owned: Duration) {
        self.wanted += owned;
        self.owned += owned;
    }
}
