//! Metrics, the queue sampler, the HTTP endpoint, traces and the log writer.

pub mod costs;
pub mod endpoint;
pub(crate) mod exposition;
pub(crate) mod histogram;
pub(crate) mod jobs;
pub(crate) mod keys;
pub mod log;
mod otel;
pub(crate) mod otlp_metrics;
pub(crate) mod outboxes;
pub mod readings;
pub(crate) mod sampler;
pub mod traces;
pub(crate) mod unsent;
pub(crate) mod waiters;
