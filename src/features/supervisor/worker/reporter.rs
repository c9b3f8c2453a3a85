//! The thread that answers the supervisor, and stops the worker if the supervisor dies.

use std::io;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};

use super::SupervisedWorker;
use super::memory::MemoryLimit;
use super::warmth::Warmth;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::service::Task;
use crate::features::supervisor::channel::{ChannelReader, Instruction, Report, WorkerStatus, is_transient};
use crate::features::telemetry::endpoint;

/// How soon the supervisor hears of a change.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Reporter {
    worker: &'static SupervisedWorker,
    inbox: ChannelReader,
    memory_limit: Option<MemoryLimit>,
    warmth: Warmth,
    last_sent: Option<(WorkerStatus, Instant)>,
}

impl Reporter {
    pub fn new(worker: &'static SupervisedWorker) -> io::Result<Self> {
        worker.socket.set_read_timeout(Some(CHECK_INTERVAL))?;
        let (memory_limit, warmth) = (worker.terms.max_memory.map(MemoryLimit::new), Warmth::new(worker.terms));
        Ok(Self { worker, inbox: ChannelReader::default(), memory_limit, warmth, last_sent: None })
    }

    fn status(&mut self) -> WorkerStatus {
        let broken = self.worker.replacement_reason.get().cloned();
        let Some(health) = self.worker.health.get() else {
            return WorkerStatus { not_ready: Some("booting".to_owned()), broken, ..WorkerStatus::default() };
        };
        let at_boot = self.worker.megabytes_at_boot.get().copied().flatten();
        WorkerStatus {
            not_live: health.not_live(),
            not_ready: health.not_ready(),
            // In this order, since no job starts once the worker is quiet.
            is_quiet: health.fetcher().status().is_quiet,
            is_idle: health.is_idle(),
            is_warm: self.warmth.check(health.readings().jobs.attempts_ended()),
            broken,
            bloat: self.memory_limit.as_mut().and_then(|limit| limit.check(at_boot, health.readings())),
        }
    }

    fn send_status(&mut self) {
        let status = self.status();
        if !self.last_sent.as_ref().is_some_and(|(sent, at)| *sent == status && at.elapsed() < HEARTBEAT_INTERVAL) {
            self.worker.send(|| Report::Status(status.clone()));
            self.last_sent = Some((status, Instant::now()));
        }
    }

    /// Nobody else is left to end a worker whose shutdown hangs.
    fn shut_down(&self, waker: &Waker) {
        if let Some(health) = self.worker.health.get() {
            let message = "The supervisor has died, so this worker shuts down";
            health.readings().diagnostics.report(Event::Warn(message.to_owned()));
        }
        // A process may always signal itself.
        let _ = kill_process(getpid(), Signal::TERM);
        waker.pause(self.worker.terms.exit_time);
        let _ = kill_process(getpid(), Signal::KILL);
    }
}

impl Task for Reporter {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        self.send_status();
        match self.inbox.receive(&self.worker.socket) {
            Ok(requests) => {
                for request in requests {
                    match request {
                        Instruction::Listening(address) => {
                            endpoint::SERVED_PID.store(self.worker.pid, Ordering::SeqCst);
                            _ = self.worker.metrics_address.set(address);
                        }
                        Instruction::Quiet => _ = self.worker.health.get().inspect(|health| health.fetcher().quiet()),
                        Instruction::Scrape => self.worker.send_metrics(),
                        Instruction::Retire => {
                            *self.worker.template_socket.lock() = self.inbox.take_socket();
                            self.worker.must_retire.store(true, Ordering::Release);
                        }
                        Instruction::Fork(_) => {}
                    }
                }
            }
            Err(error) if is_transient(&error) => {}
            Err(_) => self.shut_down(waker),
        }
        Duration::ZERO
    }
}
