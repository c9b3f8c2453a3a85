//! What a job sets on its span through Ruby's OpenTelemetry API.

use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{Span as _, Status};
use opentelemetry::{Array, KeyValue, StringValue};
use opentelemetry_sdk::trace::Span;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{context, shortened};
use crate::Seconds;
use crate::middleware::{Field, Fields};

const LONGEST_TEXT: usize = 8192;

/// One change to a span.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Annotation(Change);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Name(String),
    Attributes(Map<String, Value>),
    Event { name: String, at: Seconds, attributes: Map<String, Value> },
    Link { traceparent: String, attributes: Map<String, Value> },
    Ok(()),
    Error(String),
}

impl Annotation {
    pub(crate) fn apply(self, span: &mut Span) {
        match self.0 {
            Change::Name(name) => span.update_name(shortened(&name, LONGEST_TEXT)),
            Change::Attributes(attributes) => span.set_attributes(pairs(attributes)),
            Change::Event { name, at, attributes } => {
                let at = UNIX_EPOCH + at.0.min(Duration::from_secs(u32::MAX.into()));
                span.add_event_with_timestamp(shortened(&name, LONGEST_TEXT), at, pairs(attributes));
            }
            Change::Link { traceparent, attributes } => {
                let target = context::extract(&Fields(vec![(b"traceparent", Field::Text(traceparent.into()))]));
                target
                    .into_iter()
                    .zip([attributes])
                    .for_each(|(target, attributes)| span.add_link(target, pairs(attributes)));
            }
            Change::Ok(()) => span.set_status(Status::Ok),
            Change::Error(description) => span.set_status(Status::error(shortened(&description, LONGEST_TEXT))),
        }
    }
}

/// Values of a kind that OpenTelemetry has no room for are left out, as Ruby's SDK does.
fn pairs(attributes: Map<String, Value>) -> Vec<KeyValue> {
    attributes.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, convert(&value)?))).collect()
}

fn convert(value: &Value) -> Option<opentelemetry::Value> {
    let text = |value: &Value| value.as_str().map(|text| StringValue::from(shortened(text, LONGEST_TEXT)));
    let Value::Array(items) = value else {
        let number = || value.as_i64().map(Into::into).or(value.as_f64().map(Into::into));
        return value.as_bool().map(Into::into).or_else(number).or_else(|| text(value).map(Into::into));
    };
    fn all<T>(items: &[Value], read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
        items.iter().map(read).collect()
    }
    let numbers = || all(items, Value::as_i64).map(Array::I64).or_else(|| all(items, Value::as_f64).map(Array::F64));
    let array =
        all(items, text).map(Array::String).or_else(numbers).or_else(|| all(items, Value::as_bool).map(Array::Bool));
    array.map(opentelemetry::Value::Array)
}
