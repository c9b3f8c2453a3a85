//! Who decides whether a span is exported: the sampler that the variables name, or else the one in Ruby's SDK.
//!
//! An app's sampler can be any Ruby object, and the crate never calls Ruby. So Ruby reads a new span's
//! [`SamplingParameters`], asks the sampler, and hands back a [`SamplingResult`] before anything has seen the span.

use opentelemetry_sdk::trace::Sampler;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::features::telemetry::otel::variables::Variables;

const SAMPLERS: [&str; 6] = [
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

/// What a sampler is told of a new span.
#[derive(Serialize)]
pub struct SamplingParameters {
    pub(super) name: String,
    pub(super) trace_id: String,
    /// The span's own context so far, by which Ruby recognises what the push wrote into the job.
    pub(super) traceparent: String,
    pub(super) has_parent: bool,
    /// Each as a `traceparent`.
    pub(super) links: Vec<String>,
    pub(super) attributes: Map<String, Value>,
}

/// What the sampler in Ruby's SDK made of a span.
#[derive(Deserialize)]
pub struct SamplingResult {
    pub(super) sampled: bool,
    pub(super) tracestate: String,
    pub(super) attributes: Map<String, Value>,
}

pub(super) fn from_variables(variables: &Variables) -> Sampler {
    let name = variables.choice("OTEL_TRACES_SAMPLER", &SAMPLERS).unwrap_or("parentbased_always_on");
    let root = match name.trim_start_matches("parentbased_") {
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(ratio(variables).unwrap_or(1.0)),
        _ => Sampler::AlwaysOn,
    };
    if name.starts_with("parentbased_") { Sampler::ParentBased(Box::new(root)) } else { root }
}

fn ratio(variables: &Variables) -> Option<f64> {
    variables.parse("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", |value| {
        value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_and_wrong_values_leave_the_default() {
        for (name, argument, expected, warnings) in [
            ("", "", "ParentBased(AlwaysOn)", 0),
            ("ALWAYS_OFF", "", "AlwaysOff", 0),
            ("ParentBased_TraceIdRatio", " 0.25 ", "ParentBased(TraceIdRatioBased(0.25))", 0),
            ("traceidratio", "", "TraceIdRatioBased(1.0)", 0),
            ("traceidratio", "25", "TraceIdRatioBased(1.0)", 1),
            ("traceidratio", "NaN", "TraceIdRatioBased(1.0)", 1),
            ("xray", "", "ParentBased(AlwaysOn)", 1),
        ] {
            let variables = Variables::of(&[("OTEL_TRACES_SAMPLER", name), ("OTEL_TRACES_SAMPLER_ARG", argument)]);
            assert_eq!(format!("{:?}", from_variables(&variables)), expected);
            assert_eq!(variables.warnings().len(), warnings, "{name} {argument}");
        }
    }
}
