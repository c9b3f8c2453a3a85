//! Durations, counted in yabeda-sidekiq's buckets.

use serde::{Deserialize, Serialize};

/// The upper bound of each bucket but the last, which has none.
pub(crate) const BOUNDS: [f64; 18] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 1800.0, 3600.0, 21600.0];
const BUCKETS: usize = BOUNDS.len() + 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Histogram {
    pub sum: f64,
    pub counts: [u64; BUCKETS],
}

impl Histogram {
    pub fn observe(&mut self, seconds: f64) {
        self.sum += seconds;
        self.counts[BOUNDS.iter().position(|bound| seconds <= *bound).unwrap_or(BOUNDS.len())] += 1;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's upper bound, with its own count.
    pub fn bounded_counts(&self) -> [(f64, u64); BUCKETS] {
        std::array::from_fn(|index| (BOUNDS.get(index).copied().unwrap_or(f64::INFINITY), self.counts[index]))
    }

    pub fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        self.counts.iter_mut().zip(other.counts).for_each(|(count, added)| *count += added);
    }

    /// What has been observed since it was `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let counts = std::array::from_fn(|index| self.counts[index].saturating_sub(earlier.counts[index]));
        Self { sum: self.sum - earlier.sum, counts }
    }
}
