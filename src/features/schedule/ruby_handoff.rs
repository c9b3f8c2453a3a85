//! Carries claimed entries to the Ruby thread that runs the client middleware, and their pushes back.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use parking_lot::Mutex;

use crate::core::push::Write;
use crate::core::runtime::Waker;

/// While Redis commits one batch, Ruby works on the next.
pub(super) const MOST_BATCHES: usize = 2;
const WAIT: Duration = Duration::from_secs(1);

/// What Ruby made of each entry of a batch, in order. `None` is an entry whose middleware raised. The list ends early
/// if Ruby stopped.
pub type Pushed = Vec<Option<Vec<Write>>>;

pub(super) struct Reply {
    pub pushed: Pushed,
    /// Gets a message once Redis has the pushes.
    pub committed: Sender<()>,
}

type Batch = Vec<Vec<u8>>;
type Channel<T> = (Sender<T>, Receiver<T>);

/// Batches and their replies pass in the same order.
pub struct RubyHandoff {
    batches: Channel<Batch>,
    replies: Channel<Reply>,
    /// Set while Ruby has a batch.
    unfinished: Mutex<Option<Sender<()>>>,
    last_commit: Mutex<Option<Receiver<()>>>,
}

impl Default for RubyHandoff {
    fn default() -> Self {
        let (batches, replies) = (bounded(MOST_BATCHES), bounded(MOST_BATCHES));
        Self { batches, replies, unfinished: Mutex::default(), last_commit: Mutex::default() }
    }
}

impl RubyHandoff {
    /// Waits a second for entries to push. If Ruby never finished the last batch, its entries count as having raised.
    pub fn next_batch(&self, waker: &Waker) -> Batch {
        self.finish(Vec::new());
        let Some(batch) = waker.receive(&self.batches.1, WAIT) else { return Vec::new() };
        let (committed, commit) = bounded(1);
        (*self.unfinished.lock(), *self.last_commit.lock()) = (Some(committed), Some(commit));
        batch
    }

    /// Hands over the pushes of the last batch, without waiting for Redis.
    pub fn finish(&self, pushed: Pushed) {
        if let Some(committed) = self.unfinished.lock().take() {
            // There is room, since no more batches are sent than the channel takes replies.
            let _ = self.replies.0.try_send(Reply { pushed, committed });
        }
    }

    /// Sleeps until Redis has the last batch's pushes, and is false if it never will. `None` if the waker was
    /// interrupted first.
    pub fn await_commit(&self, waker: &Waker) -> Option<bool> {
        let Some(commit) = self.last_commit.lock().clone() else { return Some(false) };
        while !waker.interrupted() {
            match waker.receive(&commit, WAIT).ok_or(()).or_else(|()| commit.try_recv()) {
                Err(TryRecvError::Empty) => {}
                answer => return Some(answer.is_ok()),
            }
        }
        None
    }

    /// Once the scheduler has stopped, nothing more is committed.
    pub(super) fn close(&self) {
        self.unfinished.lock().take();
        self.replies.1.try_iter().for_each(drop);
    }

    pub(super) fn send(&self, batch: Batch) {
        // There is room, for the same reason.
        let _ = self.batches.0.try_send(batch);
    }

    pub(super) fn reply(&self, waker: &Waker, timeout: Duration) -> Option<Reply> {
        waker.receive(&self.replies.1, timeout)
    }

    /// Takes back the batches that Ruby has not begun, and says how many there were.
    pub(super) fn recall(&self) -> usize {
        self.batches.1.try_iter().count()
    }
}
