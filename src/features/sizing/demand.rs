//! How many jobs at once keep the GVL busy. It reads no clock.
//!
//! If jobs wait `a` seconds for each second that they compute, it takes `a` of them to feed the GVL, and a margin that
//! grows with the root of `a` to cover chance (Erlang's rule for staffing). That ratio belongs to the jobs: it is the
//! same at any size, since time in line for the GVL or for a core is on neither side of it.

/// A larger margin keeps the GVL busier, and has each job wait longer for it.
const MARGIN: f64 = 1.5;
/// With more cores than this in use, jobs compute outside the GVL, and so side by side.
const PARALLEL_FROM: f64 = 1.3;
/// The spans of the two averages, in seconds.
const RECENT: f64 = 0.5;
const USUAL: f64 = 10.0;

/// How a capsule's threads have spent some time. Each is a mean number of threads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub with_job: f64,
    /// Holding the GVL, or in line for it.
    pub wanting_gvl: f64,
    pub holding_gvl: f64,
    /// On a core, or in line for one.
    pub wanting_core: f64,
    pub on_core: f64,
}

impl Load {
    fn blend(&mut self, new: &Self, seconds: f64, span: f64) {
        blend(&mut self.with_job, new.with_job, seconds, span);
        blend(&mut self.wanting_gvl, new.wanting_gvl, seconds, span);
        blend(&mut self.holding_gvl, new.holding_gvl, seconds, span);
        blend(&mut self.wanting_core, new.wanting_core, seconds, span);
        blend(&mut self.on_core, new.on_core, seconds, span);
    }

    fn threads_that_help(&self) -> f64 {
        let computing_outside_gvl = (self.wanting_core - self.holding_gvl).max(0.0);
        let waiting = (self.with_job - self.wanting_gvl - computing_outside_gvl).max(0.0);
        let ratio = waiting / (self.holding_gvl + computing_outside_gvl).clamp(1e-6, 1.0);
        let parallel = if self.on_core > PARALLEL_FROM { self.on_core * 1.25 } else { 0.0 };
        ratio + MARGIN * ratio.sqrt() + parallel + 0.5
    }
}

/// Moves an average that forgets over `span` seconds towards a value that has held for `seconds`.
pub(super) fn blend(average: &mut f64, value: f64, seconds: f64, span: f64) {
    *average += (value - *average) * (1.0 - (-seconds / span).exp());
}

/// Follows a long average, so that one slow job changes nothing, and forgets it when the work has changed.
pub(super) struct Demand {
    most: usize,
    threads: usize,
    recent: Load,
    usual: Load,
    seconds_since_change: f64,
    /// How far and how long the recent load has lain above the usual one, and below it. At 1, the work has changed.
    evidence: [f64; 2],
}

impl Demand {
    pub fn new(threads: usize, most: usize) -> Self {
        let load = Load::default();
        Self { most, threads, recent: load, usual: load, seconds_since_change: 0.0, evidence: [0.0; 2] }
    }

    pub fn update(&mut self, load: &Load, seconds: f64) -> usize {
        self.seconds_since_change += seconds;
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
        self.threads
    }
}
