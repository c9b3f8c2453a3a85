//! The one way a thread sleeps: until a deadline, a wake-up or an interrupt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, select};

/// Wakes one sleeper. A wake-up that comes before the sleep is kept, so none is missed.
#[derive(Clone)]
pub struct Waker(Arc<Inner>);

struct Inner {
    wake_up: Sender<()>,
    wake_ups: Receiver<()>,
    interrupted: AtomicBool,
}

impl Default for Waker {
    fn default() -> Self {
        let (wake_up, wake_ups) = bounded(1);
        Self(Arc::new(Inner { wake_up, wake_ups, interrupted: AtomicBool::new(false) }))
    }
}

impl Waker {
    /// Tells the sleeper to give up what it is waiting for.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Release);
        self.wake();
    }

    pub(crate) fn interrupted(&self) -> bool {
        self.0.interrupted.load(Ordering::Acquire)
    }

    pub(crate) fn wake(&self) {
        // A full channel already holds a wake-up.
        let _ = self.0.wake_up.try_send(());
    }

    pub(crate) fn is(&self, other: &Waker) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Sleeps until the deadline or a wake-up.
    pub(crate) fn wait_until(&self, deadline: Instant) {
        if !self.interrupted() {
            let _ = self.0.wake_ups.recv_deadline(deadline);
        }
    }

    /// Sleeps through wake-ups; only an interrupt cuts it short.
    pub(crate) fn pause(&self, duration: Duration) {
        let deadline = Instant::now() + duration;
        while !self.interrupted() && Instant::now() < deadline {
            self.wait_until(deadline);
        }
    }

    /// Takes the next message, unless the timeout or a wake-up comes first.
    pub(crate) fn receive<T>(&self, messages: &Receiver<T>, timeout: Duration) -> Option<T> {
        select! {
            recv(messages) -> message => message.ok(),
            recv(self.0.wake_ups) -> _ => None,
            default(timeout) => None,
        }
    }
}
