//! Carries claimed entries to Ruby's client middleware, and the outcome back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::Waker;

const WAIT: Duration = Duration::from_secs(1);

type Slot<T> = (Sender<T>, Receiver<T>);

/// At most one batch is out at a time.
pub struct RubyHandoff {
    batches: Slot<Vec<Vec<u8>>>,
    outcomes: Slot<Vec<bool>>,
    in_ruby: AtomicBool,
}

impl Default for RubyHandoff {
    fn default() -> Self {
        Self { batches: bounded(1), outcomes: bounded(1), in_ruby: AtomicBool::new(false) }
    }
}

impl RubyHandoff {
    /// Waits a second for entries to push. A batch that was never finished counts as not pushed.
    pub fn next_batch(&self, waker: &Waker) -> Vec<Vec<u8>> {
        self.finish(Vec::new());
        let batch = waker.receive(&self.batches.1, WAIT);
        self.in_ruby.store(batch.is_some(), Ordering::SeqCst);
        batch.unwrap_or_default()
    }

    /// Says of each entry, in order, whether it is done with. The others come due again.
    pub fn finish(&self, done: Vec<bool>) {
        if self.in_ruby.swap(false, Ordering::SeqCst) {
            // The slot is free, because a batch is sent only after the last one's outcome was read.
            let _ = self.outcomes.0.try_send(done);
        }
    }

    pub(super) fn send(&self, batch: Vec<Vec<u8>>) {
        // The slot is free, for the same reason.
        let _ = self.batches.0.try_send(batch);
    }

    pub(super) fn outcome(&self, waker: &Waker, timeout: Duration) -> Option<Vec<bool>> {
        waker.receive(&self.outcomes.1, timeout)
    }

    /// True if Ruby had not taken the batch yet.
    pub(super) fn recall(&self) -> bool {
        self.batches.1.try_recv().is_ok()
    }
}
