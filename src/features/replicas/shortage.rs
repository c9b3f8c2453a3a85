//! Decides when to stop waiting for a master that has too few replicas. It does no I/O.
//!
//! To its clients, a master whose replica has been promoted looks like one whose replica has died. The sentinels can
//! tell the two apart, but only a few seconds later, and so work waits for that long before it goes on.

use std::time::{Duration, Instant};

use super::View;

/// A sentinel hears of a promotion within a second, and tells its peers within two more.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Shortage {
    since: Instant,
    seen: View,
    /// How often a replica has attached to this master.
    syncs: u64,
}

impl Shortage {
    pub fn new(view: &View, syncs: u64, now: Instant) -> Self {
        Self { since: now, seen: view.clone(), syncs }
    }

    pub fn has_outlasted_patience(&self, now: Instant) -> bool {
        now >= self.since + PATIENCE
    }

    /// Whether this is still the same master, and no replica has left it since the last look. One that has left may
    /// have been promoted.
    pub fn goes_on_in(&self, view: &View, syncs: u64) -> bool {
        let has_left = view.replicas() < self.seen.replicas() || (syncs != self.syncs && view.replicas() == 0);
        view.history == self.seen.history && !has_left
    }

    /// Whether enough replicas have reached what the master had at the last look.
    pub fn may_be_over(&self, view: &View, wanted: usize) -> bool {
        view.replicas_at(self.seen.offset) >= wanted
    }

    pub fn note(&mut self, view: &View, syncs: u64, now: Instant) {
        let since = if self.goes_on_in(view, syncs) { self.since } else { now };
        *self = Self::new(view, syncs, since);
    }
}

#[cfg(test)]
mod tests {
    use super::super::view::tests::view;
    use super::*;

    #[test]
    fn patience_starts_again_whenever_a_replica_may_have_been_promoted() {
        let (start, alone) = (Instant::now(), view("a", 9, ""));
        let stalled = view("a", 9, "slave0:state=online,offset=1");
        let goes_on = |first: &View, then: &View, syncs| {
            let mut shortage = Shortage::new(first, 1, start);
            assert!(!shortage.has_outlasted_patience(start + PATIENCE / 2));
            shortage.note(then, syncs, start + PATIENCE);
            shortage.has_outlasted_patience(start + PATIENCE)
        };
        assert!(goes_on(&alone, &alone, 1) && goes_on(&stalled, &stalled, 1) && goes_on(&alone, &stalled, 2));
        assert!(!goes_on(&alone, &alone, 2) && !goes_on(&stalled, &alone, 1) && !goes_on(&alone, &view("b", 9, ""), 1));
    }
}
