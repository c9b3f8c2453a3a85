//! What the exports of spans and of metrics share: the `OTEL_*` variables, the resource and the way to the collector.

pub(super) mod collector;
pub(super) mod export_log;
mod options;
mod proxy;
pub(super) mod resource;
mod tls;
pub(super) mod variables;

/// A kind of telemetry. Each has its own variable for every option of the exporter.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    /// What the names of its own exporter options begin with.
    fn option_prefix(self) -> &'static str {
        match self {
            Self::Traces => "OTEL_EXPORTER_OTLP_TRACES_",
            Self::Metrics => "OTEL_EXPORTER_OTLP_METRICS_",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Metrics => "/v1/metrics",
        }
    }

    fn export_timeout_variable(self) -> &'static str {
        match self {
            Self::Traces => "OTEL_BSP_EXPORT_TIMEOUT",
            Self::Metrics => "OTEL_METRIC_EXPORT_TIMEOUT",
        }
    }
}
