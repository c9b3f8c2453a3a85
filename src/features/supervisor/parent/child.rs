//! One worker as its supervisor sees it, from the fork to its end.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, kill_process};

use super::ending::ChildEnding;
use super::totals::WorkerMetrics;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::supervisor::channel;
use crate::features::supervisor::channel::{
    Bloat, ChannelReader, Instruction, Report, WorkerIdentity, WorkerStatus, is_transient,
};

/// A worker reports every second without the GVL, so these silences mean that its whole process stands still.
const SILENCE_UNTIL_NOT_READY: Duration = Duration::from_secs(10);
const SILENCE_UNTIL_NOT_LIVE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Working,
    /// It was sent TSTP, and gets TERM once its jobs have ended, however long they take.
    Draining,
    /// It was told to retire at this time, and exits by itself once its jobs have ended, however long they take.
    Retiring(Instant),
    /// It was sent TERM at this time.
    Stopping(Instant),
    Killed,
    /// It was killed for not booting in time, and keeps its position until it has ended.
    HungAtBoot,
}

pub(super) struct Child {
    pub pid: Pid,
    pub position: usize,
    /// The number of the template that it was forked from.
    pub template: Option<u32>,
    /// An operator's order that the supervisor has yet to act on, and whether it is for all workers.
    pub drain_order: Option<bool>,
    /// It takes jobs until a successor has booted in its position.
    is_outgoing: bool,
    /// How long it may take to boot.
    pub boot_time: Duration,
    pub metrics: WorkerMetrics,
    /// Whether it has yet to answer a request for its metrics.
    pub owes_metrics: bool,
    /// Until the worker closes its end.
    socket: Option<UnixStream>,
    inbox: ChannelReader,
    phase: Phase,
    status: WorkerStatus,
    last_heard: Option<Instant>,
    forked: Instant,
    booted: Option<Instant>,
    has_waited_for_room: bool,
    registration: Option<WorkerIdentity>,
    has_stopped: bool,
    /// Ruby may drop a signal that reaches a child while it is still tidying up after the fork. So these wait for the
    /// worker's first report.
    unsent_signals: Vec<Signal>,
}

impl Child {
    pub fn new(pid: Pid, position: usize, socket: UnixStream, boot_time: Duration) -> Self {
        Self {
            pid,
            position,
            template: None,
            drain_order: None,
            is_outgoing: false,
            metrics: WorkerMetrics::default(),
            owes_metrics: false,
            socket: Some(socket),
            inbox: ChannelReader::default(),
            phase: Phase::Working,
            status: WorkerStatus::default(),
            last_heard: None,
            forked: Instant::now(),
            boot_time,
            booted: None,
            has_waited_for_room: false,
            registration: None,
            has_stopped: false,
            unsent_signals: Vec::new(),
        }
    }

    /// False once it has been told to end.
    pub fn is_working(&self) -> bool {
        matches!(self.phase, Phase::Working | Phase::HungAtBoot)
    }

    pub fn is_draining(&self) -> bool {
        matches!(self.phase, Phase::Draining | Phase::Retiring(_))
    }

    pub fn is_outgoing(&self) -> bool {
        self.is_outgoing && self.is_working()
    }

    pub fn is_warm(&self) -> bool {
        self.status.is_warm
    }

    pub fn retiring_for(&self) -> Option<Duration> {
        if let Phase::Retiring(since) = self.phase { Some(since.elapsed()) } else { None }
    }

    /// False if it is on its way out, or an operator has quieted it, so that nobody may take jobs in its place.
    pub fn ask_for_successor(&mut self) -> bool {
        self.is_outgoing = self.phase == Phase::Working && !self.status.is_quiet;
        self.is_outgoing
    }

    /// With a socket, it leaves a template. If it cannot be told, it has ended, which the next round finds out.
    pub fn retire(&mut self, template_socket: Option<&UnixStream>) {
        self.phase = Phase::Retiring(Instant::now());
        let passing = self.socket.as_ref().zip(template_socket);
        if passing
            .is_none_or(|(socket, passed)| channel::send_with_socket(socket, &Instruction::Retire, passed).is_err())
        {
            self.send(&Instruction::Retire);
        }
    }

    pub fn drain(&mut self) {
        if self.phase == Phase::Working {
            self.phase = Phase::Draining;
            self.signal(Signal::TSTP);
            self.send(&Instruction::Quiet);
        }
    }

    pub fn hung_at_boot(&self) -> bool {
        self.phase == Phase::HungAtBoot
    }

    /// Whether the supervisor killed it, so that its jobs are not why it ended.
    pub fn was_killed(&self) -> bool {
        matches!(self.phase, Phase::Killed | Phase::HungAtBoot)
    }

    pub fn time_to_boot(&self) -> Option<Duration> {
        self.booted.map(|booted| booted - self.forked)
    }

    pub fn life_after_boot(&self) -> Option<Duration> {
        self.booted.map(|booted| booted.elapsed())
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.socket.as_ref().map(|socket| PollFd::new(socket, PollFlags::IN))
    }

    /// False if the worker is gone.
    pub fn send(&self, request: &Instruction) -> bool {
        self.socket.as_ref().is_some_and(|socket| channel::send(socket, request).is_ok())
    }

    /// Takes in all that it has sent.
    pub fn receive(&mut self) {
        while let Some(socket) = &self.socket {
            match self.inbox.receive(socket) {
                Ok(reports) => reports.into_iter().for_each(|report| self.note(report)),
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) if is_transient(&error) => break,
                Err(_) => (self.socket, self.owes_metrics) = (None, false),
            }
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.last_heard.is_some() || signal == Signal::KILL {
            // It fails only if the worker has ended, which the next round finds out.
            let _ = kill_process(self.pid, signal);
        } else if !self.unsent_signals.contains(&signal) {
            self.unsent_signals.push(signal);
        }
    }

    pub fn stop(&mut self) {
        if matches!(self.phase, Phase::Working | Phase::Draining | Phase::Retiring(_)) {
            self.phase = Phase::Stopping(Instant::now());
            self.signal(Signal::TERM);
        }
    }

    /// Acts on its last status, and on the time. It `is_needed` while no other worker takes jobs, and none can be forked.
    pub fn advance(&mut self, exit_time: Duration, is_needed: bool, diagnostics: &Diagnostics) {
        let (pid, is_quiet, is_idle) = (self.pid.as_raw_pid(), self.status.is_quiet, self.status.is_idle);
        let announce = |reason: &str| diagnostics.report(Event::Warn(format!("Replacing worker {pid}: {reason}")));
        match (self.phase, &self.status.broken, &self.status.bloat) {
            (Phase::Working | Phase::Draining | Phase::Retiring(_), Some(reason), _) => {
                announce(reason);
                self.stop();
            }
            (Phase::Working | Phase::Draining, ..)
                if self.booted.is_none() && self.forked.elapsed() >= self.boot_time =>
            {
                self.kill("booted", self.forked, diagnostics);
                self.phase = Phase::HungAtBoot;
            }
            // A job may never end. With one in this worker too, draining it would leave nobody to take jobs.
            (Phase::Working, None, Some(bloat)) if is_needed && !is_idle && !is_quiet => {
                let is_news = !std::mem::replace(&mut self.has_waited_for_room, true);
                if is_news {
                    let wait = "It is replaced once it is idle, or an older worker has finished its jobs";
                    diagnostics.report(Event::Warn(format!("Worker {pid} goes on, though {}. {wait}", bloat.size)));
                }
            }
            // A worker that an operator has quieted must not be followed by one that takes jobs.
            (Phase::Working, None, Some(bloat)) if !is_quiet => {
                announce(&format!("{}{}", bloat.size, growth(bloat)));
                self.drain();
            }
            (Phase::Draining, ..) if is_quiet && is_idle => self.stop(),
            (Phase::Stopping(since), ..) if since.elapsed() >= exit_time => {
                self.kill("exited", since, diagnostics);
            }
            _ => {}
        }
    }

    pub fn not_live(&self) -> Option<String> {
        self.silence(SILENCE_UNTIL_NOT_LIVE).or_else(|| self.status.not_live.clone())
    }

    pub fn not_ready(&self) -> Option<String> {
        let booting = self.booted.is_none().then(|| "booting".to_owned());
        booting.or_else(|| self.silence(SILENCE_UNTIL_NOT_READY)).or_else(|| self.status.not_ready.clone())
    }

    /// Once it has ended: what recovery needs, if it may have left jobs behind.
    pub fn take_unfinished_registration(&mut self) -> Option<WorkerIdentity> {
        self.registration.take().filter(|_| !self.has_stopped)
    }

    /// Why it ended, as a label.
    pub fn cause(&self, ending: ChildEnding) -> &'static str {
        match self.status {
            _ if self.hung_at_boot() => "stuck",
            WorkerStatus { broken: Some(_), .. } if !self.is_working() => "stuck",
            WorkerStatus { bloat: Some(_), .. } if !self.is_working() => "memory",
            _ if ending.is_success() => "stopped",
            _ => "crashed",
        }
    }

    /// The log line for its end.
    pub fn obituary(&self, ending: ChildEnding) -> String {
        let when = if self.booted.is_some() { "" } else { " before it had booted" };
        let is_mystery = ending.is_by_sigkill() && !self.was_killed();
        let hint = if is_mystery { ", which the kernel sends when memory runs out" } else { "" };
        let growth = self.status.bloat.as_ref().map(growth).unwrap_or_default();
        format!("Worker {} {ending}{hint}{when}{growth}", self.pid.as_raw_pid())
    }

    fn note(&mut self, report: Report) {
        self.last_heard = Some(Instant::now());
        std::mem::take(&mut self.unsent_signals).into_iter().for_each(|signal| self.signal(signal));
        match report {
            Report::Status(status) => self.status = status,
            Report::Registration(registration) => self.registration = Some(registration),
            Report::Booted => self.booted = self.last_heard,
            Report::Metrics(metrics) => {
                self.metrics.update(metrics);
                self.owes_metrics = false;
            }
            Report::Drain { all } => self.drain_order = Some(all),
            Report::Retired if self.is_draining() => self.phase = Phase::Stopping(Instant::now()),
            Report::Retired => {}
            Report::Stopped => self.has_stopped = true,
        }
    }

    fn kill(&mut self, undone: &str, since: Instant, diagnostics: &Diagnostics) {
        let (pid, seconds) = (self.pid.as_raw_pid(), since.elapsed().as_secs());
        diagnostics.report(Event::Error(format!("Killing worker {pid}, which has not {undone} after {seconds} s")));
        self.phase = Phase::Killed;
        self.signal(Signal::KILL);
    }

    fn silence(&self, longest: Duration) -> Option<String> {
        let silence = self.last_heard?.elapsed();
        (silence >= longest).then(|| format!("silent for {} s", silence.as_secs()))
    }
}

fn growth(bloat: &Bloat) -> String {
    bloat.classes.as_ref().map(|classes| format!("; the classes that grew it most: {classes}")).unwrap_or_default()
}
