//! The core of the sidekiq-oxide gem: fetch, recovery, scheduling, middleware and telemetry.
//!
//! It knows no Ruby. A [`Process`] holds what every process has, and a [`Worker`] what only a Sidekiq server
//! has. Threads block; there is no async runtime. A call that can sleep takes a [`Waker`] to interrupt it.

pub mod core;
pub mod features;
pub mod fleet;
mod health;
mod process;
mod worker;

use std::time::Duration;

pub use self::core::error::{Error, Result};
pub use self::core::outcome::Outcome;
pub use self::core::recovery::incidents::Incident;
pub use self::core::runtime::diagnostics::Event;
pub use self::core::runtime::readable::duration as readable_duration;
pub use self::core::runtime::service::panic_message;
pub use self::core::runtime::waker::Waker;
pub use self::core::store::{Pool, RedisSettings};
pub use self::core::working_set::{Destination, Effects, ReturnedJob};
pub use self::features::telemetry::costs::{HostCounters, fleet::FleetCosts};
pub use self::features::telemetry::{endpoint::take_listener_fd, log::LogWriter, traces::Annotation};
pub use process::{Process, ProcessSettings};
pub use worker::{Worker, WorkerSettings};

/// A duration that arrives as a number of seconds.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "f64")]
struct Seconds(Duration);

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

/// Redis and the span exporter share one provider. It is an error only to install it again.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds on every platform")]
fn install_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
