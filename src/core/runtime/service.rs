//! The one way to run a thread: named, restarted after a panic, and stoppable.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;

use crate::core::error::Result;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::{Waker, clock};

const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(5);
/// After this many panics in a row a thread counts as unable to run.
const PANICS_UNTIL_FAILING: u32 = 3;

/// Work that a thread repeats until it is stopped.
pub(crate) trait Task: Send + 'static {
    /// Does one round, and says how long to sleep unless it is woken.
    fn run_once(&mut self, waker: &Waker) -> Duration;

    /// Forgets whatever a panic may have left half done.
    fn reset(&mut self) {}

    /// Runs once, after the last round.
    fn finish(&mut self) {}
}

pub(crate) struct Service {
    waker: Waker,
    ended: Receiver<()>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Service {
    pub fn start(
        name: &'static str,
        diagnostics: &Arc<Diagnostics>,
        waker: Waker,
        mut task: impl Task,
    ) -> Result<Self> {
        let (running, ended) = bounded::<()>(0);
        let (diagnostics, own_waker) = (Arc::clone(diagnostics), waker.clone());
        diagnostics.restarts.add(name, 0);
        let thread = std::thread::Builder::new().name(format!("oxide-{name}")).spawn(move || {
            let _running = running;
            keep_running(name, &diagnostics, &own_waker, &mut task);
            task.finish();
            drop(task);
        })?;
        Ok(Self { waker, ended, thread: Mutex::new(Some(thread)) })
    }

    /// Asks the thread to end, without waiting for it.
    pub fn interrupt(&self) {
        self.waker.interrupt();
    }

    /// Ends the thread. False if it was still busy at the deadline.
    pub fn stop(&self, deadline: Instant) -> bool {
        self.interrupt();
        self.ended.recv_deadline(deadline).is_err_and(|error| error.is_disconnected())
    }

    /// [`Self::stop`] that also waits while the thread frees its thread-locals, so that it is safe to fork.
    pub fn join(&self, deadline: Instant) -> bool {
        self.stop(deadline) && self.thread.lock().take().is_none_or(|thread| thread.join().is_ok())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.interrupt();
    }
}

fn keep_running(name: &'static str, diagnostics: &Diagnostics, waker: &Waker, task: &mut impl Task) {
    let mut panics = 0;
    while !waker.interrupted() {
        let round = catch_unwind(AssertUnwindSafe(|| {
            if panics > 0 {
                task.reset();
            }
            task.run_once(waker)
        }));
        match round {
            Ok(sleep) => {
                if std::mem::take(&mut panics) >= PANICS_UNTIL_FAILING {
                    diagnostics.set_failing(name, None);
                }
                if !sleep.is_zero() {
                    waker.wait_until(Instant::now() + sleep);
                }
            }
            Err(panic) => {
                let cause = panic_message(panic.as_ref());
                panics += 1;
                diagnostics.restarts.add(name, 1);
                if panics == 1 {
                    diagnostics.report(Event::Error(format!("The {name} thread panicked and is restarted: {cause}")));
                } else if panics == PANICS_UNTIL_FAILING {
                    diagnostics
                        .report(Event::Error(format!("The {name} thread cannot run, and keeps trying: {cause}")));
                    diagnostics.set_failing(name, Some(cause.to_owned()));
                }
                waker.pause(clock::backoff(panics, LONGEST_RESTART_PAUSE));
            }
        }
    }
}

/// The text that a caught panic carries.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Panics whenever the test tells it to.
    struct Puppet(Receiver<bool>);

    impl Task for Puppet {
        fn run_once(&mut self, _: &Waker) -> Duration {
            assert!(!self.0.recv().unwrap_or(false), "on cue");
            Duration::ZERO
        }
    }

    #[test]
    fn a_panicking_thread_is_restarted_counted_and_named_until_it_runs_again() {
        let diagnostics = Arc::new(Diagnostics::default());
        let (cue, cues) = bounded(0);
        let service = Service::start("puppet", &diagnostics, Waker::default(), Puppet(cues)).unwrap();

        for _ in 0..=PANICS_UNTIL_FAILING {
            cue.send(true).unwrap();
        }
        assert_eq!(diagnostics.failure().unwrap(), "the puppet thread cannot run: on cue");

        cue.send(false).unwrap();
        cue.send(false).unwrap();
        assert_eq!(diagnostics.failure(), None);
        assert_eq!(diagnostics.restarts.get()["puppet"], 4);
        let reports = std::iter::from_fn(|| diagnostics.next_event(&Waker::default(), Duration::ZERO));
        assert_eq!(reports.count(), 2);

        drop(cue);
        assert!(service.stop(Instant::now() + Duration::from_secs(30)));
    }
}
