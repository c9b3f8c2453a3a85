//! `refork_after`: has a warm worker leave a template behind, forks workers from that, and replaces the older ones.
//!
//! Whatever goes wrong with a template, the supervisor can still fork workers itself.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use rustix::process::Pid;

use super::child::Child;
use super::children::Children;
use super::ending::ChildEnding;
use super::position::STABLE_LIFE;
use super::template::TemplateProcess;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::supervisor::birth::Birth;

/// How long a warm worker has to finish its jobs, and the pause after a failure. Each failure doubles both.
const PATIENCE: Duration = Duration::from_secs(300);
const MOST_DOUBLINGS: u32 = 8;
/// Each crash strikes the worker's jobs, so there must be fewer than make a poison pill.
const MOST_EARLY_CRASHES: u32 = 2;

/// Makes this process the parent of whatever its descendants orphan. False, with a warning, if it cannot be.
pub(super) fn adopt_orphans(diagnostics: &Diagnostics) -> bool {
    #[cfg(target_os = "linux")]
    if rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok() {
        return true;
    }
    diagnostics.report(Event::Warn("refork_after is ignored, since it needs Linux's subreapers".to_owned()));
    false
}

/// The stages of a new template.
enum Making {
    /// This warm worker goes on until its successor has booted.
    Chosen(Pid),
    /// It finishes its jobs, and forks.
    Retiring(Birth),
    /// The fork prepares its memory.
    Preparing(TemplateProcess),
}

pub(super) struct Refork {
    template: Option<TemplateProcess>,
    making: Option<Making>,
    templates_made: u32,
    /// The number of a template whose workers crash, and must go.
    unsound: Option<u32>,
    failures: u32,
    next_try: Instant,
    /// How long a fork may take, and a template's preparation.
    boot_time: Duration,
    diagnostics: Arc<Diagnostics>,
}

impl Refork {
    pub fn new(boot_time: Duration, diagnostics: &Arc<Diagnostics>) -> Self {
        let (next_try, diagnostics) = (Instant::now(), Arc::clone(diagnostics));
        let (template, making, unsound) = (None, None, None);
        Self { template, making, templates_made: 0, unsound, failures: 0, next_try, boot_time, diagnostics }
    }

    /// Has the template fork a worker, unless it is busy with one. False if the supervisor must do it.
    pub fn fork(&mut self, position: usize) -> bool {
        let idle = self.template.as_mut().filter(|template| template.forking.is_none());
        if let Some(Err(error)) = idle.map(|template| template.fork(position, self.boot_time)) {
            self.abandon(&format!("cannot be asked for a worker: {error}"));
        }
        self.template.is_some()
    }

    /// The worker that was asked for, once it is there: its pid, position and socket, and its template's number.
    pub fn take_worker(&mut self) -> Option<(Pid, usize, UnixStream, u32)> {
        let template = self.template.as_mut()?;
        let (position, birth) = template.forking.as_ref()?;
        match birth.check() {
            Ok(worker) => {
                let worker = worker.map(|(pid, socket)| (pid, *position, socket, template.number))?;
                template.forking = None;
                Some(worker)
            }
            Err(cause) => {
                self.abandon(&format!("gave no worker: {cause}"));
                None
            }
        }
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let making = match &self.making {
            Some(Making::Retiring(birth)) => Some(birth.poll_fd()),
            Some(Making::Preparing(template)) => Some(template.readiness_fd()),
            _ => None,
        };
        self.template.iter().filter_map(TemplateProcess::poll_fd).chain(making)
    }

    pub fn advance(&mut self, children: &mut Children) {
        self.making = match self.making.take() {
            Some(making) => self.make(making, children),
            None => self.choose(children),
        };
        let chosen = if let Some(Making::Chosen(pid)) = self.making { Some(pid) } else { None };
        if let Some(child) = children.superseded().filter(|child| Some(child.pid) != chosen) {
            child.retire(None);
        }
        let latest = self.template.as_ref().map(|template| template.number);
        let is_old = |child: &Child| latest.is_some_and(|latest| child.template != Some(latest));
        children.replace_one(|child| is_old(child) || (child.template.is_some() && child.template == self.unsound));
    }

    /// A process that is no worker has ended.
    pub fn note_end(&mut self, pid: Pid, ending: ChildEnding) {
        if let Some(Making::Preparing(template)) = &mut self.making {
            template.note_end(pid);
        }
        if self.template.as_mut().is_some_and(|template| template.note_end(pid)) {
            self.abandon(&ending.to_string());
        }
    }

    /// A worker has ended unasked. `KILL` comes from outside, and says nothing of the template.
    pub fn note_loss(&mut self, child: &Child, ending: ChildEnding) {
        let Some(template) = self.template.as_mut().filter(|own| child.template == Some(own.number)) else { return };
        match child.life_after_boot() {
            None if child.hung_at_boot() || !ending.is_by_sigkill() => self.abandon("gave a worker that did not boot"),
            Some(life) if life < STABLE_LIFE && !ending.is_success() && !ending.is_by_sigkill() => {
                template.early_crashes += 1;
                if template.early_crashes >= MOST_EARLY_CRASHES {
                    self.unsound = Some(template.number);
                    self.abandon("gives workers that crash");
                }
            }
            _ => {}
        }
    }

    /// No worker will be forked again.
    pub fn close(&mut self) {
        self.template.take().into_iter().for_each(TemplateProcess::kill);
        if let Some(Making::Preparing(template)) = self.making.take() {
            template.kill();
        }
    }

    fn choose(&self, children: &mut Children) -> Option<Making> {
        let latest = self.template.as_ref().map(|template| template.number);
        let is_latest = |child: &Child| {
            latest.map_or(self.unsound.is_none() || child.template != self.unsound, |_| child.template == latest)
        };
        let may_try = Instant::now() >= self.next_try;
        children.replace_one(|child| may_try && child.is_warm() && is_latest(child)).map(Making::Chosen)
    }

    /// Returns the stage that it is at now.
    fn make(&mut self, making: Making, children: &mut Children) -> Option<Making> {
        let progress = match making {
            Making::Chosen(pid) => self.retire(pid, children),
            Making::Retiring(birth) => birth.check().map(|born| match born {
                Some((pid, socket)) => {
                    self.templates_made += 1;
                    Some(Making::Preparing(TemplateProcess::new(pid, socket, self.templates_made)))
                }
                None => Some(Making::Retiring(birth)),
            }),
            Making::Preparing(template) => self.await_ready(template),
        };
        progress.unwrap_or_else(|cause| {
            self.fail(&format!("The warm worker left no template: {cause}. Workers are forked as before"));
            None
        })
    }

    fn retire(&self, pid: Pid, children: &mut Children) -> Result<Option<Making>, &'static str> {
        let is_still_chosen = children.iter().any(|child| child.pid == pid && child.is_outgoing());
        let Some(child) = children.superseded().filter(|child| child.pid == pid) else {
            return Ok(is_still_chosen.then_some(Making::Chosen(pid)));
        };
        let (birth, theirs) = Birth::new(self.patience()).map_err(|_| "no socket could be opened")?;
        child.retire(Some(&theirs));
        let message = format!("Worker {} is warm. It finishes its jobs, and leaves a template", pid.as_raw_pid());
        self.diagnostics.report(Event::Info(message));
        Ok(Some(Making::Retiring(birth)))
    }

    fn await_ready(&mut self, mut template: TemplateProcess) -> Result<Option<Making>, &'static str> {
        match template.check_ready(self.boot_time) {
            Ok(false) => Ok(Some(Making::Preparing(template))),
            Ok(true) => {
                let message = format!("Workers are now forked from template {}", template.pid.as_raw_pid());
                self.diagnostics.report(Event::Info(message));
                self.template.replace(template).into_iter().for_each(TemplateProcess::kill);
                Ok(None)
            }
            Err(cause) => {
                template.kill();
                Err(cause)
            }
        }
    }

    fn abandon(&mut self, fault: &str) {
        let Some(pid) = self.template.as_ref().map(|template| template.pid.as_raw_pid()) else { return };
        // The next template would be a copy of one of its workers.
        self.close();
        self.fail(&format!("Template {pid} {fault}. Workers are forked cold, from the supervisor, again"));
    }

    fn fail(&mut self, message: &str) {
        let pause = self.patience();
        self.diagnostics.report(Event::Warn(format!("{message}, for at least {} minutes", pause.as_secs() / 60)));
        (self.next_try, self.failures) = (Instant::now() + pause, self.failures.saturating_add(1));
    }

    fn patience(&self) -> Duration {
        PATIENCE * (1 << self.failures.min(MOST_DOUBLINGS))
    }
}
