//! The supervisor: when to fork, whom to signal, and how to exit.
//!
//! It starts no thread. A fork copies only the calling thread, so a lock that another one held would stay locked in
//! the child for ever, and parking_lot has one such table for the whole process. Everything here is therefore driven
//! by one `poll`, on Ruby's main thread.

mod child;
mod children;
mod ending;
mod port;
mod position;
mod recovery;
mod refork;
mod template;
mod totals;

use std::collections::VecDeque;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use child::Child;
use children::Children;
use ending::ChildEnding;
use port::Port;
use position::Position;
use recovery::Recovery;
use refork::Refork;
use rustix::event::{Timespec, poll};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::siblings::Siblings;
use super::worker::{self, Terms};
use super::{EXIT_GRACE, channel};
use crate::core::error::{Error, Result};
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::telemetry::endpoint::server::{Address, Server};

/// The longest that a deadline, or the end of a child whose socket stays open, can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// With no worker left, the supervisor gives up after this many in a row have failed to boot in one position.
const MOST_FAILED_BOOTS: u32 = 5;

/// The settings of [`Supervisor`].
#[derive(Deserialize)]
pub struct SupervisorSettings {
    processes: usize,
    /// In megabytes.
    max_memory: Option<u64>,
    /// In jobs.
    refork_after: Option<u64>,
    /// Sidekiq's shutdown timeout.
    timeout: Seconds,
    endpoint: Option<Address>,
}

/// What Ruby does next for a [`Supervisor`].
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Forks the worker with this index. The child calls [`Supervisor::become_worker`], and the parent
    /// [`Supervisor::forked`].
    Fork(usize),
    /// Logs this.
    Log(Event),
    /// Announces that this many workers, which are all, have booted.
    Ready(usize),
    /// Announces the shutdown, which comes with this many workers left.
    Stopping(usize),
    /// Exits with this status.
    Exit(i32),
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Until each position's first worker has booted.
    Booting,
    Running,
    Quiet,
    Stopping,
}

/// Keeps a number of workers running.
pub struct Supervisor {
    mode: Mode,
    positions: Vec<Position>,
    children: Children,
    port: Option<Port>,
    recovery: Recovery,
    refork: Refork,
    /// The position that Ruby is forking a worker for, with the supervisor's socket and the worker's.
    forking: Option<(usize, UnixStream, UnixStream)>,
    announcements: VecDeque<Step>,
    exit_status: i32,
    /// Its `exit_time` is also the least that a worker has to boot, before it is killed.
    terms: Terms,
    siblings: Option<Siblings>,
    diagnostics: Arc<Diagnostics>,
}

impl Supervisor {
    /// Forks nothing yet.
    pub fn new(settings: SupervisorSettings) -> Self {
        let diagnostics = Arc::<Diagnostics>::default();
        let exit_time = settings.timeout.0 + EXIT_GRACE;
        let refork_after = settings.refork_after.filter(|_| refork::adopt_orphans(&diagnostics));
        Self {
            mode: Mode::Booting,
            positions: (0..settings.processes).map(|_| Position::new()).collect(),
            children: Children::new(&diagnostics),
            port: settings.endpoint.map(|address| Port::new(Server::new(address, &diagnostics))),
            recovery: Recovery::new(&diagnostics),
            refork: Refork::new(exit_time, &diagnostics),
            forking: None,
            announcements: VecDeque::new(),
            exit_status: 0,
            terms: Terms { max_memory: settings.max_memory, exit_time, refork_after, generation: 0 },
            siblings: Siblings::open(),
            diagnostics,
        }
    }

    /// Does one round of work, which waits for a twentieth of a second at most, unless Redis is slow.
    pub fn next_step(&mut self) -> Option<Step> {
        if let Some(step) = self.next_message().or_else(|| self.next_fork()) {
            return Some(step);
        }
        if self.mode == Mode::Stopping && self.children.is_empty() && !self.recovery.delays_exit() {
            return Some(Step::Exit(self.exit_status));
        }
        self.wait();
        self.children.receive();
        self.children.follow_drain_orders(&mut self.positions);
        let is_subreaper = self.terms.refork_after.is_some();
        for (child, ending) in self.children.reap(is_subreaper, |pid, ending| self.refork.note_end(pid, ending)) {
            self.bury(child, ending);
        }
        self.children.advance(self.terms.exit_time, self.has_room());
        self.update_mode();
        if self.mode == Mode::Running {
            if let Some((pid, position, socket, template)) = self.refork.take_worker() {
                self.add(pid, position, socket, Some(template));
            }
            self.refork.advance(&mut self.children);
        }
        self.recovery.run();
        if let Some(port) = &mut self.port {
            port.serve(&mut self.children);
        }
        None
    }

    /// In the parent, after [`Step::Fork`]: the child's pid, or why there is none.
    pub fn forked(&mut self, outcome: Result<i32, String>) {
        let Some((position, socket, _)) = self.forking.take() else { return };
        match outcome.and_then(|pid| Pid::from_raw(pid).ok_or_else(|| format!("{pid} is not a pid"))) {
            Ok(pid) => self.add(pid, position, socket, None),
            Err(cause) => self.fork_failed(position, &cause),
        }
    }

    /// In the child, after [`Step::Fork`]. Closes its copies of the port and of the other workers' sockets.
    pub fn become_worker(mut self) -> Result<()> {
        let (.., socket) = self.forking.take().ok_or_else(|| Error::Setting("no worker is being forked".to_owned()))?;
        worker::start(socket, self.siblings.map(|siblings| &*Box::leak(Box::new(siblings))), self.terms)
    }

    /// Shuts every worker down, and then exits.
    pub fn stop(&mut self) {
        if std::mem::replace(&mut self.mode, Mode::Stopping) != Mode::Stopping {
            self.announcements.push_back(Step::Stopping(self.children.iter().count()));
            self.refork.close();
            self.children.stop();
        }
    }

    /// Has every worker stop taking jobs. None is replaced from now on.
    pub fn quiet(&mut self) {
        if self.mode != Mode::Stopping {
            self.mode = Mode::Quiet;
            self.refork.close();
            self.children.quiet();
        }
    }

    /// Passes a signal on to every worker.
    pub fn forward(&mut self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            self.children.signal(signal);
        }
    }

    fn next_message(&mut self) -> Option<Step> {
        let has_event = self.diagnostics.has_events();
        let event = has_event.then(|| self.diagnostics.next_event(&Waker::default(), Duration::ZERO)).flatten();
        event.map(Step::Log).or_else(|| self.announcements.pop_front())
    }

    fn next_fork(&mut self) -> Option<Step> {
        if !self.replaces_workers() || !self.has_room() {
            return None;
        }
        let now = Instant::now();
        let position = (0..self.positions.len())
            .find(|position| self.positions[*position].may_fork(now) && !self.children.fills(*position))?;
        if self.refork.fork(position) {
            return None;
        }
        match channel::socket_pair() {
            Ok((ours, theirs)) => self.forking = Some((position, ours, theirs)),
            Err(error) => self.fork_failed(position, &error.to_string()),
        }
        self.forking.is_some().then_some(Step::Fork(position))
    }

    fn add(&mut self, pid: Pid, position: usize, socket: UnixStream, template: Option<u32>) {
        let boot_time = self.positions[position].boot_time(self.terms.exit_time, self.children.slowest_boot());
        let mut child = Child::new(pid, position, socket, boot_time);
        child.template = template;
        self.children.add(child, self.port.as_ref().and_then(|port| port.server.address()).as_deref());
    }

    /// Workers that are being replaced still use memory, so there are never more of them than there are positions.
    fn has_room(&self) -> bool {
        self.children.iter().count() < self.positions.len() * 2
    }

    fn replaces_workers(&self) -> bool {
        matches!(self.mode, Mode::Booting | Mode::Running)
    }

    fn wait(&self) {
        let mut sockets: Vec<_> = self.children.iter().filter_map(Child::poll_fd).collect();
        sockets.extend(self.port.iter().flat_map(|port| port.server.poll_fds()));
        sockets.extend(self.refork.poll_fds());
        // A signal ends the wait, and Ruby then runs its handler.
        let _ = poll(&mut sockets, Some(&TICK));
    }

    fn update_mode(&mut self) {
        let open = self.positions.iter().filter(|position| !position.is_closed).count();
        if open == 0 && self.replaces_workers() {
            self.quiet();
        } else if self.mode == Mode::Booting && self.children.booted() == open {
            self.mode = Mode::Running;
            self.announcements.push_back(Step::Ready(open));
        } else if self.mode == Mode::Quiet && self.children.is_empty() {
            self.stop();
        }
    }

    fn bury(&mut self, mut child: Child, ending: ChildEnding) {
        self.recovery.add(child.take_unfinished_registration(), !child.was_killed());
        let mut message = child.obituary(ending);
        let needs_successor = self.replaces_workers() && child.is_working();
        if needs_successor {
            let pause = self.positions[child.position].vacate(child.life_after_boot());
            if !pause.is_zero() {
                message += &format!("; the next one starts in {} s", pause.as_secs_f64());
            }
        } else if !self.replaces_workers() && self.exit_status == 0 {
            self.exit_status = ending.exit_status();
        }
        self.diagnostics.report(if ending.is_success() { Event::Info(message) } else { Event::Error(message) });
        if needs_successor {
            self.refork.note_loss(&child, ending);
        }
        if needs_successor && child.life_after_boot().is_none() {
            self.give_up_if_hopeless(child.position, ending.exit_status(), child.hung_at_boot());
        }
    }

    fn fork_failed(&mut self, position: usize, cause: &str) {
        self.diagnostics.report(Event::Error(format!("Cannot fork a worker: {cause}")));
        self.positions[position].vacate(None);
        self.give_up_if_hopeless(position, 1, false);
    }

    /// After a failed boot. While some worker runs, the cause may pass, as an outage of Redis does. A boot that
    /// `hung` may only have needed more time.
    fn give_up_if_hopeless(&mut self, position: usize, exit_status: i32, hung: bool) {
        let keeps_failing = self.positions[position].failed_boots() >= MOST_FAILED_BOOTS && self.children.booted() == 0;
        if (self.mode == Mode::Booting && !hung) || keeps_failing {
            self.diagnostics.report(Event::Error("Workers cannot boot, so the supervisor exits".to_owned()));
            self.exit_status = exit_status.max(1);
            self.stop();
        }
    }
}
