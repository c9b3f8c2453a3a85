//! An open span. The Rust SDK's own is sampled for good as it starts, which is too early for a sampler in Ruby.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Event, Link, Span as _, SpanContext, SpanId, Status, TraceState};
use opentelemetry_sdk::trace::{SpanData, SpanLimits};

use super::queue::Queue;
use super::sampling::{SamplingParameters, SamplingResult};
use super::{attributes, context};
use crate::features::telemetry::otel::variables::Variables;

/// It joins the queue when it ends or is dropped, if it is sampled.
pub struct Span {
    context: SpanContext,
    /// `None` once it has ended.
    data: Option<SpanData>,
    limits: SpanLimits,
    queue: Arc<Queue>,
}

impl Span {
    pub(super) fn new(data: SpanData, limits: SpanLimits, queue: &Arc<Queue>) -> Self {
        Self { context: data.span_context.clone(), data: Some(data), limits, queue: Arc::clone(queue) }
    }

    pub(crate) fn sampling_parameters(&self) -> Option<SamplingParameters> {
        let data = self.data.as_ref()?;
        Some(SamplingParameters {
            name: data.name.to_string(),
            trace_id: self.context.trace_id().to_string(),
            traceparent: context::traceparent(&self.context),
            has_parent: data.parent_span_id != SpanId::INVALID,
            links: data.links.iter().map(|link| context::traceparent(&link.span_context)).collect(),
            attributes: attributes::to_json(&data.attributes),
        })
    }

    /// Overrules the sampler that the variables name.
    pub(crate) fn apply_sampling(&mut self, result: SamplingResult) {
        let flags = self.context.trace_flags().with_sampled(result.sampled);
        let state: TraceState = result.tracestate.parse().unwrap_or_default();
        self.context = SpanContext::new(self.context.trace_id(), self.context.span_id(), flags, false, state);
        self.set_attributes(attributes::from_json(result.attributes));
    }
}

impl opentelemetry::trace::Span for Span {
    fn span_context(&self) -> &SpanContext {
        &self.context
    }

    fn is_recording(&self) -> bool {
        self.data.is_some() && self.context.is_sampled()
    }

    fn set_attribute(&mut self, attribute: KeyValue) {
        let Some(data) = &mut self.data else { return };
        if let Some(existing) = data.attributes.iter_mut().find(|existing| existing.key == attribute.key) {
            *existing = attribute;
        } else {
            let limit = self.limits.max_attributes_per_span;
            data.dropped_attributes_count += push_within(limit, &mut data.attributes, attribute);
        }
    }

    fn add_event_with_timestamp<T>(&mut self, name: T, at: SystemTime, mut attributes: Vec<KeyValue>)
    where
        T: Into<Cow<'static, str>>,
    {
        let Some(SpanData { events, .. }) = &mut self.data else { return };
        let dropped = cut_to(self.limits.max_attributes_per_event, &mut attributes);
        let event = Event::new(name, at, attributes, dropped);
        events.dropped_count += push_within(self.limits.max_events_per_span, &mut events.events, event);
    }

    fn add_link(&mut self, target: SpanContext, mut attributes: Vec<KeyValue>) {
        let Some(SpanData { links, .. }) = &mut self.data else { return };
        let dropped = cut_to(self.limits.max_attributes_per_link, &mut attributes);
        let link = Link::new(target, attributes, dropped);
        links.dropped_count += push_within(self.limits.max_links_per_span, &mut links.links, link);
    }

    /// By the specification, Ok is final and Unset changes nothing.
    fn set_status(&mut self, status: Status) {
        if let Some(data) = &mut self.data
            && data.status != Status::Ok
            && status != Status::Unset
        {
            data.status = status;
        }
    }

    fn update_name<T>(&mut self, name: T)
    where
        T: Into<Cow<'static, str>>,
    {
        if let Some(data) = &mut self.data {
            data.name = name.into();
        }
    }

    fn end_with_timestamp(&mut self, end_time: SystemTime) {
        if let Some(mut data) = self.data.take()
            && self.context.is_sampled()
        {
            data.span_context = self.context.clone();
            data.end_time = end_time;
            self.queue.push(data);
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.is_recording() {
            self.end();
        }
    }
}

pub(super) fn limits(variables: &Variables) -> SpanLimits {
    let read = |name| variables.number(name, 0);
    let standard = SpanLimits::default();
    let attributes = read("OTEL_ATTRIBUTE_COUNT_LIMIT").unwrap_or(standard.max_attributes_per_span);
    SpanLimits {
        max_attributes_per_span: read("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT").unwrap_or(attributes),
        max_attributes_per_event: read("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT").unwrap_or(attributes),
        max_attributes_per_link: read("OTEL_LINK_ATTRIBUTE_COUNT_LIMIT").unwrap_or(attributes),
        max_events_per_span: read("OTEL_SPAN_EVENT_COUNT_LIMIT").unwrap_or(standard.max_events_per_span),
        max_links_per_span: read("OTEL_SPAN_LINK_COUNT_LIMIT").unwrap_or(standard.max_links_per_span),
    }
}

/// Returns how many items were dropped.
pub(super) fn cut_to<T>(limit: u32, items: &mut Vec<T>) -> u32 {
    let dropped = items.len().saturating_sub(limit as usize);
    items.truncate(limit as usize);
    dropped as u32
}

/// Returns how many items were dropped.
fn push_within<T>(limit: u32, items: &mut Vec<T>, item: T) -> u32 {
    items.push(item);
    cut_to(limit, items)
}
