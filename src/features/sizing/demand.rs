//! How many jobs at once keep the GVL busy. It reads no clock.
//!
//! If jobs wait `a` seconds for each second that they compute, it takes `a` of them to feed the GVL, and a margin that
//! grows with the root of `a` to cover chance (Erlang's rule for staffing). That ratio belongs to the jobs: it is the
//! same at any size, since time in line for the GVL, a lock, a connection or a core is on neither side of it.

/// The margin can be wide, as the fetcher puts a job off while the GVL has a line.
const MARGIN: f64 = 2.0;
/// A busier GVL changes hands faster, and so takes less time for each job than was measured.
const HEADROOM: f64 = 1.25;
/// With more cores than this in use, jobs compute outside the GVL, and so side by side.
const PARALLEL_FROM: f64 = 1.3;
/// The spans of the two averages, in seconds.
const RECENT: f64 = 0.4;
const USUAL: f64 = 10.0;

/// How a capsule's threads have spent some time. Each is a mean number of threads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub with_job: f64,
    /// Having the GVL, or in line for it or for another job's lock.
    pub wanting_gvl: f64,
    pub awaiting_pool: f64,
    pub owning_gvl: f64,
    /// On a core, or in line for one.
    pub wanting_core: f64,
    pub on_core: f64,
}

impl Load {
    fn blend(&mut self, new: &Self, seconds: f64, span: f64) {
        blend(&mut self.with_job, new.with_job, seconds, span);
        blend(&mut self.wanting_gvl, new.wanting_gvl, seconds, span);
        blend(&mut self.awaiting_pool, new.awaiting_pool, seconds, span);
        blend(&mut self.owning_gvl, new.owning_gvl, seconds, span);
        blend(&mut self.wanting_core, new.wanting_core, seconds, span);
        blend(&mut self.on_core, new.on_core, seconds, span);
    }

    fn threads_that_help(&self) -> f64 {
        let computing_outside_gvl = (self.wanting_core - self.owning_gvl).max(0.0);
        let waiting = (self.with_job - self.wanting_gvl - self.awaiting_pool - computing_outside_gvl).max(0.0);
        let ratio = waiting / self.owning_gvl.max(self.on_core).clamp(1e-6, 1.0);
        let parallel = if self.on_core > PARALLEL_FROM { self.on_core * 1.25 } else { 0.0 };
        HEADROOM * ratio + MARGIN * ratio.sqrt() + parallel + 0.5
    }
}

/// Moves an average that forgets over `span` seconds towards a value that has lasted for `seconds`.
pub(super) fn blend(average: &mut f64, value: f64, seconds: f64, span: f64) {
    *average += (value - *average) * (1.0 - (-seconds / span).exp());
}

/// Follows a long average, so that one slow job changes nothing, and forgets it when the work has changed.
pub(super) struct Demand {
    base: usize,
    most: usize,
    threads: usize,
    recent: Load,
    usual: Load,
    seconds_since_change: f64,
    /// How far and how long the recent load has lain above the usual one, and below it. At 1, the work has changed.
    evidence: [f64; 2],
}

impl Demand {
    pub fn new(base: usize, most: usize) -> Self {
        let load = Load::default();
        Self { base, most, threads: base, recent: load, usual: load, seconds_since_change: 0.0, evidence: [0.0; 2] }
    }

    pub fn update(&mut self, load: &Load, seconds: f64) -> usize {
        // Jobs that were let in for other work go through their phases together, and so say little of any one job.
        let is_draining = load.with_job > 2.0 * self.threads.max(self.base) as f64;
        self.seconds_since_change = if is_draining { 0.0 } else { self.seconds_since_change + seconds };
        self.recent.blend(load, seconds, RECENT);
        self.usual.blend(load, seconds, (self.seconds_since_change / 2.0).clamp(RECENT, USUAL));

        let most = self.most as f64;
        let [recent, usual] = [self.recent, self.usual].map(|load| load.threads_that_help().min(most));
        let deviation = (recent - usual) / (recent.min(usual) / 4.0 + 1.0);
        for (evidence, deviation) in self.evidence.iter_mut().zip([deviation, -deviation]) {
            *evidence = (*evidence + (deviation - 1.0).min(1.5) * seconds).max(0.0);
        }
        if self.evidence.iter().any(|evidence| *evidence >= 1.0) {
            (self.usual, self.seconds_since_change, self.evidence) = (self.recent, 0.0, [0.0; 2]);
        }
        if usual >= most || (usual - self.threads as f64).abs() > 0.5 + usual / 12.0 {
            self.threads = usual.round() as usize;
        }
        if is_draining { self.threads.max(self.base) } else { self.threads }
    }
}
