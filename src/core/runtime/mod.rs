//! What every thread of the crate is built from: its restarts, its sleep, its clocks and its diagnostics.

pub mod clock;
pub mod diagnostics;
pub mod gvl;
pub(crate) mod memory;
pub mod readable;
pub(crate) mod reminder;
pub mod service;
mod waker;

pub use waker::Waker;

#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
