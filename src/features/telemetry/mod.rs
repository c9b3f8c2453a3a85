//! Metrics, the queue sampler, the HTTP endpoint, traces and the log writer.

pub(crate) mod costs;
pub(crate) mod endpoint;
pub(crate) mod exposition;
pub(crate) mod histogram;
pub(crate) mod jobs;
pub(crate) mod log;
mod otel;
pub(crate) mod otlp_metrics;
pub(crate) mod readings;
pub(crate) mod sampler;
pub(crate) mod traces;
pub(crate) mod unsent;
pub(crate) mod waiters;
