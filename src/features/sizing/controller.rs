//! Decides how many jobs one capsule runs at once. It reads no clock: each reading says how long it spans.

use super::budget::{Budget, Memory};
use super::demand::{Demand, Load, blend};

/// One job computes while another is fetched or asks the database.
const FEWEST: usize = 2;
/// Each second, the size grows by about this factor at most.
const GROWTH: f64 = 2.5;
/// The seconds over which the most jobs that ran at once are forgotten.
const PEAK_SPAN: f64 = 5.0;
/// The same for those that were not in line for a connection.
const SERVED_SPAN: f64 = 20.0;
/// After this many seconds with no job, what is known of the last ones says nothing of the next.
const IDLE_UNTIL_RESET: f64 = 5.0;
/// A job counts as long after this many seconds.
pub(super) const LONG_JOB: f64 = 1.0;
/// The GVL is jammed once threads have waited this long for each turn, for longer than a collection takes.
const SLOW_TURN: f64 = 0.05;
const JAMMED_AFTER: f64 = 0.25;

/// What has happened to a capsule since the last reading.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub seconds: f64,
    pub load: Load,
    pub gvl_turns: u64,
    pub jobs_ended: u64,
    pub seconds_since_start: f64,
    /// The jobs that run now. Of those: the long ones, and those that wait for a connection or for a child process.
    pub running: usize,
    pub long: usize,
    pub awaiting_pool: usize,
    pub awaiting_child: usize,
    /// Every connection of some database pool is in use.
    pub pool_is_full: bool,
    pub memory: Option<Memory>,
    /// Set while the system refuses the capsule more threads than this.
    pub most_threads: Option<usize>,
}

/// Why a capsule is not larger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bound {
    Work,
    Cpu,
    Growing,
    MaxConcurrency,
    Pool,
    Memory,
    Subprocesses,
    System,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Cpu => "cpu",
            Self::Growing => "growing",
            Self::MaxConcurrency => "max_concurrency",
            Self::Pool => "pool",
            Self::Memory => "memory",
            Self::Subprocesses => "subprocesses",
            Self::System => "system",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Decision {
    pub size: usize,
    pub bound: Bound,
    /// How many jobs may run until the next reading. It is below the size while a burst is let in by steps.
    pub most_running: usize,
}

impl Decision {
    /// How many threads may be in line for the GVL when a job starts. It takes short turns to keep many threads busy,
    /// and a line of those is soon served.
    pub fn longest_line(&self) -> usize {
        self.size.saturating_sub(12) / 3
    }
}

pub(super) struct Controller {
    /// Sidekiq's `concurrency`. The app is known to bear that many jobs, so no shortage takes the size below it.
    base: usize,
    most: usize,
    size: usize,
    demand: Demand,
    /// The size that leaves one thread beside the long jobs, which would otherwise keep every short one waiting.
    past_long_jobs: usize,
    long: usize,
    peak: f64,
    budget: Budget,
    awaiting_pool: f64,
    pool_fullness: f64,
    /// The most jobs that have lately run at once without being in line for a connection.
    served: f64,
    /// The share of recent time in which both a thread and the GVL were free.
    slack: f64,
    idle_seconds: f64,
    jammed_seconds: f64,
}

impl Controller {
    pub fn new(concurrency: usize, most: usize) -> Self {
        let base = concurrency.min(most);
        Self {
            base,
            most,
            size: base,
            demand: Demand::new(base, most),
            past_long_jobs: 0,
            long: 0,
            peak: 0.0,
            budget: Budget::new(base),
            awaiting_pool: 0.0,
            pool_fullness: 0.0,
            served: 0.0,
            slack: 0.0,
            idle_seconds: IDLE_UNTIL_RESET,
            jammed_seconds: 0.0,
        }
    }

    pub fn at_rest(&self) -> Decision {
        Decision { size: self.base, bound: Bound::Work, most_running: self.base }
    }

    pub fn decide(&mut self, reading: &Reading) -> Decision {
        let is_idle = reading.running == 0 && reading.jobs_ended == 0;
        self.idle_seconds = if is_idle { self.idle_seconds + reading.seconds } else { 0.0 };
        if self.idle_seconds >= IDLE_UNTIL_RESET {
            *self = Self::new(self.base, self.most);
            return self.at_rest();
        }
        self.remember(reading);

        let helpful = self.demand.update(&reading.load, reading.seconds).max(FEWEST);
        let helpful = helpful.max(self.make_way_past_long_jobs(reading, helpful));
        let step = (self.size as f64 * GROWTH.powf(reading.seconds.min(0.2))).ceil() as usize;
        let shortages = [
            (self.pool_ceiling(reading), Bound::Pool),
            (reading.memory.map(|memory| self.budget.ceiling(memory, self.size)), Bound::Memory),
            (self.subprocess_ceiling(reading), Bound::Subprocesses),
            (reading.most_threads, Bound::System),
            (Some(self.work_ceiling()), Bound::Work),
            (Some(step), Bound::Growing),
        ];
        let ceilings = shortages.into_iter().filter_map(|(ceiling, bound)| Some((ceiling?.max(self.base), bound)));
        let wanted = if helpful >= self.most { (self.most, Bound::MaxConcurrency) } else { (helpful, Bound::Cpu) };
        let (size, bound) = ceilings.fold(wanted, |least, next| if next.0 < least.0 { next } else { least });
        self.size = size;
        let bound = if self.slack > 0.75 { Bound::Work } else { bound };
        Decision { size, bound, most_running: size.min(self.admitted(reading)) }
    }

    fn remember(&mut self, reading: &Reading) {
        let Reading { seconds, load, .. } = *reading;
        blend(&mut self.peak, 0.0, seconds, PEAK_SPAN);
        self.peak = self.peak.max(reading.running as f64);
        blend(&mut self.slack, (reading.running < self.size && load.owning_gvl < 0.5).into(), seconds, 1.0);
        self.budget.update(load.with_job, reading.jobs_ended > 0, reading.memory, seconds);
        blend(&mut self.awaiting_pool, reading.awaiting_pool as f64, seconds, 0.5);
        blend(&mut self.pool_fullness, reading.pool_is_full.into(), seconds, 1.0);
        blend(&mut self.served, 0.0, seconds, SERVED_SPAN);
        self.served = self.served.max(reading.running.saturating_sub(reading.awaiting_pool) as f64);
        let is_jammed = load.wanting_gvl >= self.base.max(3) as f64 - 0.5
            && load.wanting_gvl * seconds > SLOW_TURN * reading.gvl_turns as f64;
        self.jammed_seconds = if is_jammed { self.jammed_seconds + seconds } else { 0.0 };
    }

    /// Nobody knows what the next job is like until it runs. So while none can start, one more is let in, each time
    /// after a longer pause, and only for as long as stock would have a thread for it.
    fn make_way_past_long_jobs(&mut self, reading: &Reading, helpful: usize) -> usize {
        let long_jobs_ended = std::mem::replace(&mut self.long, reading.long).saturating_sub(reading.long);
        self.past_long_jobs = self.past_long_jobs.saturating_sub(long_jobs_ended).min(reading.long + 1);
        let pause = LONG_JOB * (reading.running.saturating_sub(helpful) + 1) as f64;
        let is_stalled = reading.running >= self.size && reading.seconds_since_start >= pause;
        if is_stalled && reading.load.wanting_gvl < self.base as f64 - 0.5 {
            self.past_long_jobs = reading.running + 1;
        }
        self.past_long_jobs
    }

    /// A job may ask for its connection seconds after its start. If none started until the line was gone, the pool
    /// would then be idle for that long, and the size would swing. So it falls by degrees.
    fn pool_ceiling(&self, reading: &Reading) -> Option<usize> {
        let surplus = reading.awaiting_pool.min(self.awaiting_pool.round() as usize);
        if surplus > 0 {
            return Some(self.size.min(reading.running.saturating_sub(surplus).max(self.served as usize)));
        }
        let is_short = reading.pool_is_full || reading.awaiting_pool > 0;
        (is_short || self.pool_fullness > 0.5 || self.awaiting_pool > 0.2).then_some(self.size)
    }

    /// A child process may well compute, though its job only waits. So no more of those run than on stock.
    fn subprocess_ceiling(&self, reading: &Reading) -> Option<usize> {
        let others = reading.running.saturating_sub(reading.awaiting_child);
        (reading.awaiting_child >= self.base).then_some(others + self.base)
    }

    /// A size stays while it is half used, so that it does not follow each ripple of a steady load.
    fn work_ceiling(&self) -> usize {
        let with_headroom = (self.peak * 1.25) as usize + 2;
        if self.peak * 2.0 >= self.size as f64 { with_headroom.max(self.size) } else { with_headroom }
    }

    /// The size suits the jobs that were, and a burst may be of another kind. The GVL shows that before any average.
    fn admitted(&self, reading: &Reading) -> usize {
        let running = reading.running.max(reading.load.with_job as usize);
        if self.jammed_seconds >= JAMMED_AFTER { self.base } else { running + self.base.max(running / 4) }
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
