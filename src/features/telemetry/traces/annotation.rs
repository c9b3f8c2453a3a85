//! What a job sets on its span through Ruby's OpenTelemetry API.

use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{Span as _, Status};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::attributes::from_json;
use super::{LONGEST_TEXT, Span, context, shortened};
use crate::core::job::{Field, Fields};
use crate::core::runtime::clock::Seconds;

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
            Change::Attributes(attributes) => span.set_attributes(from_json(attributes)),
            Change::Event { name, at, attributes } => {
                let at = UNIX_EPOCH + at.0.min(Duration::from_secs(u32::MAX.into()));
                span.add_event_with_timestamp(shortened(&name, LONGEST_TEXT), at, from_json(attributes));
            }
            Change::Link { traceparent, attributes } => {
                let target = context::extract(&Fields(vec![(b"traceparent", Field::Text(traceparent.into()))]));
                if let Some(target) = target {
                    span.add_link(target, from_json(attributes));
                }
            }
            Change::Ok(()) => span.set_status(Status::Ok),
            Change::Error(description) => span.set_status(Status::error(shortened(&description, LONGEST_TEXT))),
        }
    }
}
