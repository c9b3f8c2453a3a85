//! Where spans go: to a collector, to standard output, or to both.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;

use super::console;
use super::otlp::OtlpExporter;
use crate::core::error::{Error, Result};
use crate::features::telemetry::otel::PartialSuccess;
use crate::features::telemetry::otel::variables::Variables;

const VARIABLE: &str = "OTEL_TRACES_EXPORTER";
const SUPPORTED: &str = "otlp, console and none are supported";

pub(super) struct Exporters {
    otlp: Option<OtlpExporter>,
    console: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Selection {
    otlp: bool,
    console: bool,
}

impl Exporters {
    /// `None` if spans are to go nowhere.
    pub fn from_variables(variables: &Variables) -> Result<Option<Self>> {
        let selection = select(variables)?;
        let otlp = selection.otlp.then(|| OtlpExporter::from_variables(variables)).transpose()?;
        Ok((selection.otlp || selection.console).then_some(Self { otlp, console: selection.console }))
    }

    pub fn set_resource(&mut self, resource: &Resource) {
        if let Some(otlp) = &mut self.otlp {
            otlp.set_resource(resource);
        }
    }

    /// The failure of one exporter does not keep the batch from the other.
    pub fn export(&self, batch: Vec<SpanData>) -> Result<Option<PartialSuccess>, String> {
        let printed = if self.console { batch.iter().try_for_each(console::print) } else { Ok(()) };
        let partial_success = self.otlp.as_ref().map_or(Ok(None), |otlp| otlp.export(batch))?;
        printed.map_err(|error| format!("standard output cannot be written: {error}"))?;
        Ok(partial_success)
    }
}

fn select(variables: &Variables) -> Result<Selection> {
    let list = variables.text(VARIABLE).unwrap_or_default();
    let mut selection: Option<Selection> = None;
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
        None => Ok(Selection { otlp: true, console: false }),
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
            assert_eq!(select(&variables).unwrap(), Selection { otlp, console }, "{list}");
            assert_eq!(variables.warnings().len(), warnings, "{list}");
        }
    }

    #[test]
    fn another_backend_alone_is_an_error() {
        assert!(select(&Variables::of(&[(VARIABLE, "zipkin")])).is_err());
    }
}
