//! The sizing thread: takes each capsule's readings, and carries out its controller's decision.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::budget::Memory;
use super::controller::{Bound, Controller, Decision, LONG_JOB, Reading};
use super::cores::CoreUse;
use super::demand::Load;
use super::{Shared, Shortages, SizingSettings};
use crate::core::fetch::{Activity, Fetcher, Size};
use crate::core::runtime::service::Task;
use crate::core::runtime::{Waker, memory};
use crate::features::time_slice::{GroupTimes, TimeSlices};

const INTERVAL: Duration = Duration::from_millis(100);
/// The system's files cost more than all else here. So they are read only this often, unless a capsule grows.
const SYSTEM_INTERVAL: Duration = Duration::from_secs(1);
/// A thread that a capsule no longer needs is kept for this long, in case it does again.
const SPARE_THREADS_LAST: Duration = Duration::from_secs(10);
/// The share of a memory limit that jobs may fill.
const USABLE_MEMORY: f64 = 0.8;

pub(super) struct Sizer {
    fetcher: Arc<Fetcher>,
    gvl: &'static TimeSlices,
    capsules: Vec<Capsule>,
    max_bytes: Option<u64>,
    bytes_at_start: u64,
    memory: Option<Memory>,
    read_at: Instant,
    system_due: Instant,
}

struct Capsule {
    position: usize,
    shared: Arc<Shared>,
    controller: Controller,
    /// As they were at the last reading.
    activity: Activity,
    gvl: GroupTimes,
    cores: CoreUse,
    /// When it last needed all of its threads.
    needed_at: Instant,
}

impl Sizer {
    pub fn new(
        settings: &SizingSettings,
        shared: &[Arc<Shared>],
        fetcher: &Arc<Fetcher>,
        gvl: &'static TimeSlices,
    ) -> Self {
        let (now, status) = (Instant::now(), fetcher.status());
        let capsules = settings.capsules.iter().zip(shared).enumerate().map(|(group, (&position, shared))| {
            fetcher.watch_gvl_line(position, move || gvl.line_of_group(group));
            let mut capsule = Capsule {
                position,
                shared: Arc::clone(shared),
                controller: Controller::new(status.capsules[position].size.threads, settings.max_concurrency),
                activity: Activity::default(),
                gvl: GroupTimes::default(),
                cores: CoreUse::default(),
                needed_at: now,
            };
            capsule.apply(capsule.controller.at_rest(), fetcher, now);
            capsule
        });
        Self {
            fetcher: Arc::clone(fetcher),
            gvl,
            capsules: capsules.collect(),
            max_bytes: settings.max_memory.map(|megabytes| megabytes << 20),
            bytes_at_start: memory::resident_bytes().unwrap_or(0),
            memory: None,
            read_at: now,
            system_due: now,
        }
    }

    fn read_memory(&self) -> Option<Memory> {
        let resident = memory::resident_bytes()?;
        let limits = memory::allowances().into_iter().map(|allowance| (allowance.limit, allowance.used));
        let limits = limits.chain(self.max_bytes.map(|limit| (limit, resident)));
        let room = limits.map(|(limit, used)| limit as f64 * USABLE_MEMORY - used as f64).reduce(f64::min)?;
        Some(Memory { room, grown: resident.saturating_sub(self.bytes_at_start) as f64 })
    }
}

impl Task for Sizer {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if Instant::now() >= self.system_due {
            self.system_due = Instant::now() + SYSTEM_INTERVAL;
            self.memory = self.read_memory();
            self.capsules.iter_mut().for_each(|capsule| capsule.cores = capsule.shared.roster.lock().read());
        }
        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.read_at, now)).max(INTERVAL).as_secs_f64();
        for (group, capsule) in self.capsules.iter_mut().enumerate() {
            let activity = self.fetcher.activity(capsule.position, Duration::from_secs_f64(LONG_JOB));
            let reading = capsule.reading(seconds, activity, self.gvl.times_of_group(group));
            let decision = capsule.controller.decide(&Reading { memory: self.memory, ..reading });
            // A capsule that is about to outgrow its jobs' memory or their child processes must hear of it in time.
            if decision.bound == Bound::Growing || (reading.running > 0 && decision.bound == Bound::Memory) {
                self.system_due = now;
            }
            capsule.apply(decision, &self.fetcher, now);
        }
        INTERVAL
    }
}

impl Capsule {
    fn reading(&mut self, seconds: f64, activity: Activity, gvl: GroupTimes) -> Reading {
        let (before, gvl_before) =
            (std::mem::replace(&mut self.activity, activity), std::mem::replace(&mut self.gvl, gvl));
        let threads = |total: Duration, before: Duration| total.saturating_sub(before).as_secs_f64() / seconds;
        let Shortages { awaiting_pool, pool_is_full, most_threads } = *self.shared.shortages.lock();
        Reading {
            seconds,
            load: Load {
                with_job: threads(activity.thread_time, before.thread_time),
                wanting_gvl: threads(gvl.wanted, gvl_before.wanted),
                awaiting_pool: awaiting_pool as f64,
                owning_gvl: threads(gvl.owned, gvl_before.owned),
                wanting_core: self.cores.on_core + self.cores.awaiting_core,
                on_core: self.cores.on_core,
            },
            gvl_turns: gvl.turns.saturating_sub(gvl_before.turns),
            jobs_ended: activity.ended - before.ended,
            seconds_since_start: activity.since_last_start.as_secs_f64(),
            running: activity.running,
            long: activity.long,
            awaiting_pool,
            awaiting_child: self.cores.with_child.round() as usize,
            pool_is_full,
            memory: None,
            most_threads,
        }
    }

    fn apply(&mut self, decision: Decision, fetcher: &Fetcher, now: Instant) {
        let (Decision { size, bound, most_running }, longest_line) = (decision, decision.longest_line());
        fetcher.resize(self.position, Size { threads: size, bound: Some(bound.name()), most_running, longest_line });
        let needed = size.max(self.controller.at_rest().size);
        if needed >= self.shared.threads_needed.load(Ordering::Relaxed) || now - self.needed_at >= SPARE_THREADS_LAST {
            self.shared.threads_needed.store(needed, Ordering::Relaxed);
            self.needed_at = now;
        }
    }
}
