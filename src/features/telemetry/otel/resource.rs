//! The resource: the service's name, and whatever else says where telemetry comes from.

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use percent_encoding::percent_decode_str;

use super::variables::Variables;

const ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";

/// The Rust SDK's own reader of these variables does not percent-decode.
pub(crate) fn from_variables(variables: &Variables) -> Resource {
    let service_name = |name: &str| KeyValue::new("service.name", name.to_owned());
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attribute(service_name("unknown_service:ruby"))
        .with_attributes(attributes(variables))
        .with_attributes(variables.text("OTEL_SERVICE_NAME").map(service_name))
        .build()
}

/// `base`, with `attributes` taking precedence.
pub(crate) fn merged(base: &Resource, attributes: Vec<KeyValue>) -> Resource {
    let inherited = base.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty().with_attributes(inherited).with_attributes(attributes).build()
}

/// The specification discards the whole variable if any part of it is wrong.
fn attributes(variables: &Variables) -> Vec<KeyValue> {
    let decode = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let attributes = variables.entries(ATTRIBUTES).map(|entry| {
        let (key, value) = entry?;
        Some(KeyValue::new(decode(key)?, decode(value)?))
    });
    attributes.collect::<Option<_>>().unwrap_or_else(|| {
        variables.warn(format!("{ATTRIBUTES} is ignored: it must be key=value,key=value in percent-encoded UTF-8"));
        Vec::new()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(variables: &Variables, key: &'static str) -> Option<String> {
        from_variables(variables).get(&key.into()).map(|value| value.to_string())
    }

    #[test]
    fn keys_and_values_are_percent_decoded() {
        let variables = Variables::of(&[(ATTRIBUTES, "service.name=caf%C3%A9, a%3Db = 1%2C2+3,")]);
        assert_eq!(value(&variables, "service.name").unwrap(), "café");
        assert_eq!(value(&variables, "a=b").unwrap(), "1,2+3");
    }

    #[test]
    fn the_service_name_variable_wins_unless_it_is_empty() {
        for (name, expected) in [("shop", "shop"), ("", "other")] {
            let variables = Variables::of(&[(ATTRIBUTES, "service.name=other"), ("OTEL_SERVICE_NAME", name)]);
            assert_eq!(value(&variables, "service.name").unwrap(), expected);
        }
    }

    #[test]
    fn one_wrong_entry_discards_them_all() {
        for attributes in ["team=pay,region", "team=pay,region=%FF", "team=pay,=eu"] {
            let variables = Variables::of(&[(ATTRIBUTES, attributes)]);
            assert_eq!(value(&variables, "team"), None);
            assert_eq!(variables.warnings().len(), 1);
        }
    }
}
