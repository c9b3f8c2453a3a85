//! Attributes, to and from the JSON in which they cross to Ruby.

use opentelemetry::{Array, KeyValue, StringValue};
use serde_json::{Map, Value};

use super::{LONGEST_TEXT, shortened};

/// Values of a kind that OpenTelemetry has no room for are left out, as Ruby's SDK does.
pub(super) fn from_json(attributes: Map<String, Value>) -> Vec<KeyValue> {
    attributes.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value_from_json(&value)?))).collect()
}

/// An array becomes its text.
pub(super) fn to_json(attributes: &[KeyValue]) -> Map<String, Value> {
    let convert = |value: &opentelemetry::Value| match value {
        opentelemetry::Value::Bool(flag) => Value::from(*flag),
        opentelemetry::Value::I64(integer) => Value::from(*integer),
        opentelemetry::Value::F64(float) => Value::from(*float),
        other => Value::from(other.as_str()),
    };
    attributes.iter().map(|pair| (pair.key.to_string(), convert(&pair.value))).collect()
}

fn value_from_json(value: &Value) -> Option<opentelemetry::Value> {
    match value {
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => number.as_i64().map(Into::into).or_else(|| number.as_f64().map(Into::into)),
        Value::String(_) => text(value).map(Into::into),
        Value::Array(items) => array_from_json(items).map(opentelemetry::Value::Array),
        Value::Null | Value::Object(_) => None,
    }
}

/// The items must all be of one kind.
fn array_from_json(items: &[Value]) -> Option<Array> {
    fn all<T>(items: &[Value], read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
        items.iter().map(read).collect()
    }
    all(items, text)
        .map(Array::String)
        .or_else(|| all(items, Value::as_i64).map(Array::I64))
        .or_else(|| all(items, Value::as_f64).map(Array::F64))
        .or_else(|| all(items, Value::as_bool).map(Array::Bool))
}

fn text(value: &Value) -> Option<StringValue> {
    value.as_str().map(|text| shortened(text, LONGEST_TEXT).into())
}
