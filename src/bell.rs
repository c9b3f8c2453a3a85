//! The one way a thread sleeps: until a deadline, a ring or an interrupt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, select};

/// Wakes one sleeper. A ring that comes before the sleep is kept, so none is missed.
#[derive(Clone)]
pub struct Bell(Arc<Inner>);

struct Inner {
    ring: Sender<()>,
    rings: Receiver<()>,
    interrupted: AtomicBool,
}

impl Default for Bell {
    fn default() -> Self {
        let (ring, rings) = bounded(1);
        Self(Arc::new(Inner { ring, rings, interrupted: AtomicBool::new(false) }))
    }
}

impl Bell {
    /// Tells the sleeper to give up what it is waiting for.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Release);
        self.ring();
    }

    pub(crate) fn interrupted(&self) -> bool {
        self.0.interrupted.load(Ordering::Acquire)
    }

    pub(crate) fn ring(&self) {
        // A full channel already holds a ring.
        let _ = self.0.ring.try_send(());
    }

    pub(crate) fn is(&self, other: &Bell) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Sleeps until the deadline or a ring.
    pub(crate) fn wait_until(&self, deadline: Instant) {
        if !self.interrupted() {
            let _ = self.0.rings.recv_deadline(deadline);
        }
    }

    /// Sleeps through rings; only an interrupt cuts it short.
    pub(crate) fn pause(&self, duration: Duration) {
        let deadline = Instant::now() + duration;
        while !self.interrupted() && Instant::now() < deadline {
            self.wait_until(deadline);
        }
    }

    /// Takes the next message, unless the timeout or a ring comes first.
    pub(crate) fn receive<T>(&self, messages: &Receiver<T>, timeout: Duration) -> Option<T> {
        select! {
            recv(messages) -> message => message.ok(),
            recv(self.0.rings) -> _ => None,
            default(timeout) => None,
        }
    }
}
