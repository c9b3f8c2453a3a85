//! The core of the sidekiq-oxide gem: fetch, recovery, scheduling, middleware and telemetry.
//!
//! It knows no Ruby. A [`Process`] holds what every process has, and a [`Worker`] what only a Sidekiq server
//! has. Threads block; there is no async runtime. A call that can sleep takes a [`Waker`] to interrupt it.

pub mod admission;
pub mod batch;
pub mod encryption;
pub mod ending;
mod error;
pub mod failures;
pub mod fetch;
pub mod fleet;
mod health;
pub mod job;
pub mod leader;
pub mod limits;
pub mod middleware;
mod outcome;
mod payload;
mod process;
pub mod push;
pub mod queued;
mod recovery;
pub mod reliable_push;
pub mod running;
mod runtime;
pub mod schedule;
mod store;
pub mod supervisor;
mod telemetry;
pub mod time_slice;
pub mod unique;
pub mod waiter;
mod worker;
mod working_set;

use std::time::Duration;

pub use error::{Error, Result};
pub use outcome::Outcome;
pub use process::{Process, ProcessSettings};
pub use recovery::incidents::Incident;
pub use runtime::diagnostics::Event;
pub use runtime::readable::duration as readable_duration;
pub use runtime::service::panic_message;
pub use runtime::waker::Waker;
pub use store::{Pool, RedisSettings};
pub use telemetry::costs::{HostCounters, fleet::FleetCosts};
pub use telemetry::{endpoint::take_listener_fd, log::LogWriter, traces::Annotation};
pub use worker::{Worker, WorkerSettings};
pub use working_set::{Destination, Effects, ReturnedJob};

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
