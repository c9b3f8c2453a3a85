//! What jobs use: how each is measured, and the fleet's figures for each class.

pub mod fleet;
pub(crate) mod memory;

use std::sync::OnceLock;
use std::time::Duration;

static COUNTERS: OnceLock<HostCounters> = OnceLock::new();

/// Counters that only the binding can read. What is `None` here goes unmeasured.
pub struct HostCounters {
    /// The objects that the whole process has allocated. It is called only under the GVL, and must not run Ruby code.
    pub allocated_objects: Option<fn() -> u64>,
    /// The page faults of the calling thread.
    pub thread_page_faults: Option<fn() -> u64>,
    /// In bytes.
    pub page_size: u64,
}

impl HostCounters {
    /// Makes these the counters of this process and its forks. Only the first call counts.
    pub fn install(self) {
        self.allocated_objects.inspect(|count| _ = crate::features::time_slice::allocations::COUNTER.set(*count));
        let _ = COUNTERS.set(self);
    }
}

/// What some attempts of one class have used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub runs: u64,
    pub failures: u64,
    pub elapsed: Duration,
    pub cpu: Duration,
    pub allocations: u64,
    /// In bytes.
    pub memory_growth: u64,
    pub gvl_wait: Duration,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.failures = self.failures.saturating_add(other.failures);
        self.elapsed = self.elapsed.saturating_add(other.elapsed);
        self.cpu = self.cpu.saturating_add(other.cpu);
        self.allocations = self.allocations.saturating_add(other.allocations);
        self.memory_growth = self.memory_growth.saturating_add(other.memory_growth);
        self.gvl_wait = self.gvl_wait.saturating_add(other.gvl_wait);
    }
}

impl Cost {
    /// What a running total has gained since it was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            runs: self.runs - earlier.runs,
            failures: self.failures - earlier.failures,
            elapsed: self.elapsed - earlier.elapsed,
            cpu: self.cpu - earlier.cpu,
            allocations: self.allocations - earlier.allocations,
            memory_growth: self.memory_growth - earlier.memory_growth,
            gvl_wait: self.gvl_wait - earlier.gvl_wait,
        }
    }
}
