//! One folder for each feature.

mod audit;
pub mod batch;
pub mod cancel;
pub mod cron;
pub mod drain;
pub mod encryption;
pub mod ending;
pub(crate) mod evictions;
pub mod expiry;
pub mod failures;
pub mod history;
pub mod leader;
pub mod limits;
pub(crate) mod outbox;
pub(crate) mod queued;
pub mod reliable_push;
pub mod replicas;
pub mod rerun;
pub mod running;
pub mod schedule;
pub mod sizing;
pub mod supervisor;
pub mod telemetry;
pub mod time_slice;
pub mod trim;
pub mod unique;
pub mod waiter;
