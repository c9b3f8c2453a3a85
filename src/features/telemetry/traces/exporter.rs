//! Where spans go: to a collector, to standard output, or to both.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;

use super::console;
use crate::core::error::{Error, Result};
use crate::features::telemetry::otel::collector::{Collector, ExportResult};
use crate::features::telemetry::otel::variables::Variables;

const VARIABLE: &str = "OTEL_TRACES_EXPORTER";
const SUPPORTED: &str = "otlp, console and none are supported";
const RETRIES: u32 = 3;

pub(super) struct Exporters {
    collector: Option<Collector>,
    resource: ResourceAttributesWithSchema,
    console: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Wanted {
    otlp: bool,
    console: bool,
}

impl Exporters {
    /// `None` if spans are to go nowhere.
    pub fn from_variables(variables: &Variables) -> Result<Option<Self>> {
        let selection = select(variables)?;
        let collector = selection.otlp.then(|| Collector::from_variables(variables)).transpose()?;
        let exporters = Self { collector, resource: Default::default(), console: selection.console };
        Ok((selection.otlp || selection.console).then_some(exporters))
    }

    pub fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }

    /// The failure of one exporter does not keep the batch from the other.
    pub fn export(&self, batch: Vec<SpanData>) -> ExportResult {
        let printed = if self.console { batch.iter().try_for_each(console::print) } else { Ok(()) };
        let partial_success = self.collector.as_ref().map_or(Ok(None), |collector| {
            let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
            collector.send(&ExportTraceServiceRequest { resource_spans }, RETRIES)
        })?;
        printed.map_err(|error| format!("standard output cannot be written: {error}"))?;
        Ok(partial_success)
    }
}

fn select(variables: &Variables) -> Result<Wanted> {
    let list = variables.text(VARIABLE).unwrap_or_default();
    let mut selection: Option<Wanted> = None;
    let mut wants_another_backend = false;
    for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        match name.to_lowercase().as_str() {
            "otlp" => selection.get_or_insert_default().otlp = true,
            "console" => selection.get_or_insert_default().console = true,
            "none" => _ = selection.get_or_insert_default(),
            other => {
                wants_another_backend |= ["zipkin", "jaeger", "logging", "otlp/stdout"].contains(&other);
                variables.warn(format!("{VARIABLE} names {name:?}, which is ignored: {SUPPORTED}"));
            }
        }
    }
    match selection {
        Some(selection) => Ok(selection),
        // The default would send spans to a place that the user has chosen against.
        None if wants_another_backend => Err(Error::Setting(format!("{VARIABLE} is {list:?}; {SUPPORTED}"))),
        None => Ok(Wanted { otlp: true, console: false }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_selects_each_exporter_that_we_have() {
        for (list, otlp, console, warnings) in [
            ("", true, false, 0),
            ("OTLP, console,otlp", true, true, 0),
            ("None", false, false, 0),
            ("zipkin,console", false, true, 1),
            ("oltp", true, false, 1),
        ] {
            let variables = Variables::of(&[(VARIABLE, list)]);
            assert_eq!(select(&variables).unwrap(), Wanted { otlp, console }, "{list}");
            assert_eq!(variables.warnings().len(), warnings, "{list}");
        }
    }

    #[test]
    fn another_backend_alone_is_an_error() {
        assert!(select(&Variables::of(&[(VARIABLE, "zipkin")])).is_err());
    }
}
