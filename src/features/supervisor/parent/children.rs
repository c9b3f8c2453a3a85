//! The workers that have not ended, and what the probes and metrics say of them together.

use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, wait, waitpid};

use super::child::Child;
use super::ending::ChildEnding;
use super::position::Position;
use super::totals::{Totals, WorkerMetrics};
use crate::core::runtime::diagnostics::{Diagnostics, Tally};
use crate::features::supervisor::channel::{Instruction, Metrics};
use crate::features::telemetry::endpoint::Pages;
use crate::features::telemetry::exposition;

/// Workers are replaced one after the other, to save memory. One with a long job delays the next by no more than this.
const LONGEST_TURN: Duration = Duration::from_secs(5);

pub(super) struct Children {
    all: Vec<Child>,
    totals: Totals,
    exits: Tally,
    is_quiet: bool,
    slowest_boot: Duration,
    /// From a boot that has hung though it had extra time, until some worker takes jobs.
    cannot_boot: bool,
    diagnostics: Arc<Diagnostics>,
}

impl Children {
    pub fn new(diagnostics: &Arc<Diagnostics>) -> Self {
        let exits = Tally::default();
        // An alert can see the first exit only as a rise from zero.
        ["crashed", "memory", "stopped", "stuck"].into_iter().for_each(|cause| exits.add(cause, 0));
        Self {
            all: Vec::new(),
            totals: Totals::default(),
            exits,
            is_quiet: false,
            slowest_boot: Duration::ZERO,
            cannot_boot: false,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Child> {
        self.all.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn fills(&self, position: usize) -> bool {
        self.working().any(|child| child.position == position && !child.is_outgoing())
    }

    /// Asks for a successor to the first worker that is `wanted`, unless one is being replaced or booted already.
    pub fn replace_one(&mut self, wanted: impl Fn(&Child) -> bool) -> Option<Pid> {
        let is_changing = |child: &Child| {
            child.is_outgoing()
                || child.time_to_boot().is_none()
                || child.retiring_for().is_some_and(|time| time < LONGEST_TURN)
        };
        if self.all.iter().any(is_changing) {
            return None;
        }
        self.all
            .iter_mut()
            .filter(|child| wanted(child))
            .find_map(|child| child.ask_for_successor().then_some(child.pid))
    }

    /// The outgoing worker, once its successor has booted.
    pub fn superseded(&mut self) -> Option<&mut Child> {
        let index = self.all.iter().position(Child::is_outgoing)?;
        let is_successor = |child: &Child| child.position == self.all[index].position && !child.is_outgoing();
        let has_successor = self.working().any(|child| is_successor(child) && child.time_to_boot().is_some());
        has_successor.then(|| &mut self.all[index])
    }

    /// Acts on the operators' orders that workers have passed on, and closes the positions that are to stay empty.
    pub fn follow_drain_orders(&mut self, positions: &mut [Position]) {
        let all = self.all.iter().any(|child| child.drain_order == Some(true));
        positions.iter_mut().for_each(|position| position.is_closed |= all);
        for child in &mut self.all {
            if child.drain_order.take().is_some() || all {
                positions[child.position].is_closed |= child.is_working() && !child.is_outgoing();
                child.drain();
            }
        }
    }

    /// How many have booted, and have not been told to end.
    pub fn booted(&self) -> usize {
        self.working().filter_map(Child::life_after_boot).count()
    }

    pub fn slowest_boot(&self) -> Duration {
        self.slowest_boot
    }

    pub fn add(&mut self, child: Child, metrics_address: Option<&str>) {
        if let Some(address) = metrics_address {
            child.send(&Instruction::Listening(address.to_owned()));
        }
        self.all.push(child);
    }

    pub fn receive(&mut self) {
        self.all.iter_mut().for_each(Child::receive);
    }

    /// `has_room` says whether another worker could be forked.
    pub fn advance(&mut self, exit_time: Duration, has_room: bool) {
        for index in 0..self.all.len() {
            let is_needed = !has_room && self.working().count() == 1;
            self.all[index].advance(exit_time, is_needed, &self.diagnostics);
        }
        self.slowest_boot = self.all.iter().filter_map(Child::time_to_boot).fold(self.slowest_boot, Duration::max);
        // A restart at the first hang would take the next try, with its longer time, from an app that boots slowly.
        let hung_again = |child: &Child| child.hung_at_boot() && child.boot_time > exit_time;
        self.cannot_boot = self.booted() == 0 && (self.cannot_boot || self.all.iter().any(hung_again));
    }

    pub fn signal(&mut self, signal: Signal) {
        self.all.iter_mut().for_each(|child| child.signal(signal));
    }

    pub fn quiet(&mut self) {
        self.is_quiet = true;
        self.signal(Signal::TSTP);
    }

    pub fn stop(&mut self) {
        self.is_quiet = true;
        self.all.iter_mut().for_each(Child::stop);
    }

    /// Removes the workers that have ended, and keeps their counters. `on_other` hears of any other process's end.
    pub fn reap(
        &mut self,
        is_subreaper: bool,
        mut on_other: impl FnMut(Pid, ChildEnding),
    ) -> Vec<(Child, ChildEnding)> {
        let mut endings = Vec::new();
        // PID 1 and a subreaper inherit orphans. Any other supervisor leaves the app's own children alone.
        while (is_subreaper || getpid().is_init())
            && let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG)
        {
            endings.push((pid, ChildEnding::from(status)));
        }
        endings.extend(self.all.iter().filter_map(|child| match waitpid(Some(child.pid), WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => Some((pid, status.into())),
            Err(Errno::CHILD) => Some((child.pid, ChildEnding::UNKNOWN)),
            _ => None,
        }));

        let mut ended = Vec::new();
        for (pid, ending) in endings {
            let Some(index) = self.all.iter().position(|child| child.pid == pid) else {
                on_other(pid, ending);
                continue;
            };
            let mut child = self.all.remove(index);
            child.receive();
            self.totals.retire(&child.metrics);
            self.exits.add(child.cause(ending), 1);
            ended.push((child, ending));
        }
        ended
    }

    /// A worker that does not answer adds only its last counters to the scrape.
    pub fn request_metrics(&mut self) {
        for child in &mut self.all {
            child.metrics.forget_gauges();
            child.owes_metrics = child.owes_metrics || child.send(&Instruction::Scrape);
        }
    }

    fn working(&self) -> impl Iterator<Item = &Child> {
        self.all.iter().filter(|child| child.is_working())
    }

    fn own_metrics(&self) -> WorkerMetrics {
        let (workers, exits) = (self.booted() as f64, self.exits.get());
        let (recoveries, redis_errors) = (self.diagnostics.recoveries.get(), self.diagnostics.redis_errors.get());
        let own = exposition::collect(|page| {
            page.gauge("oxide_supervised_workers", "Workers that have booted and are not ending", Some(workers));
            let warm =
                self.working().filter(|child| child.template.is_some()).filter_map(Child::life_after_boot).count();
            page.gauge("oxide_supervised_warm_workers", "Those of them that a template has forked", Some(warm as f64));
            let exits = exits.iter().map(|(cause, count)| ([("cause", *cause)], *count as f64));
            page.counters("oxide_supervised_worker_exits", "Workers that have ended", exits);
            page.counter("oxide_recoveries", "Jobs returned from dead processes", recoveries as f64);
            page.counter("oxide_redis_errors", "Redis calls that failed", redis_errors as f64);
        });
        let mut metrics = WorkerMetrics::default();
        metrics.update(Metrics { own, fleet: String::new() });
        metrics
    }
}

impl Pages for Children {
    fn metrics(&self) -> String {
        self.totals.render(self.all.iter().map(|child| &child.metrics).chain([&self.own_metrics()]))
    }

    /// A worker that was sent TERM does not count, since a deadline will end it.
    fn not_live(&self) -> Option<String> {
        if self.cannot_boot && !self.all.iter().any(Child::is_draining) {
            return Some("workers hang as they boot".to_owned());
        }
        let mut lasting = self.all.iter().filter(|child| child.is_working() || child.is_draining());
        lasting.find_map(|child| Some(about(child, &child.not_live()?)))
    }

    /// One worker that takes jobs is enough.
    fn not_ready(&self) -> Option<String> {
        if self.is_quiet {
            return Some("quiet: taking no new work".to_owned());
        }
        let problems: Vec<_> =
            self.working().map(|child| Some(about(child, &child.not_ready()?))).collect::<Option<_>>()?;
        Some(if problems.is_empty() { "no worker is running".to_owned() } else { problems.join("\n") })
    }
}

fn about(child: &Child, problem: &str) -> String {
    format!("worker {}: {problem}", child.pid.as_raw_pid())
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::process::Command;

    use rustix::process::Pid;

    use super::*;

    #[test]
    fn a_boot_that_hangs_is_killed_and_fails_the_probe_only_after_extra_time() {
        let (mut children, exit_time) = (Children::new(&Arc::default()), Duration::from_nanos(1));
        for (boot_time, is_live) in [(exit_time, true), (exit_time * 2, false)] {
            let mut process = Command::new("sleep").arg("60").spawn().unwrap();
            let (socket, _theirs) = UnixStream::pair().unwrap();
            children.add(Child::new(Pid::from_child(&process), 0, socket, boot_time), None);
            while !children.iter().all(Child::hung_at_boot) {
                children.advance(exit_time, true);
            }
            assert!(!process.wait().unwrap().success());
            assert_eq!(children.not_live().is_none(), is_live);
        }
    }
}
