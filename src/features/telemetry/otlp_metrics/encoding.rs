//! Turns a report into OTLP's messages.

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, Sum, metric::Data, number_data_point,
};
use opentelemetry_proto::transform::common::tonic::Attributes;
use opentelemetry_sdk::Resource;

use super::temporality::MetricsReport;
use crate::features::telemetry::exposition::{Family, Labels, Point};
use crate::features::telemetry::histogram::BOUNDS;

pub(super) fn request(report: &MetricsReport, resource: &Resource) -> ExportMetricsServiceRequest {
    let (name, version) = ("sidekiq-oxide".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let scope = ScopeMetrics {
        scope: Some(InstrumentationScope { name, version, ..Default::default() }),
        metrics: report.families.iter().map(|family| metric(family, report)).collect(),
        ..Default::default()
    };
    let metrics = ResourceMetrics { resource: Some(resource.into()), scope_metrics: vec![scope], ..Default::default() };
    ExportMetricsServiceRequest { resource_metrics: vec![metrics] }
}

/// It has no unit: its name has that already, and a collector that writes to Prometheus might add it again.
fn metric(family: &Family, report: &MetricsReport) -> Metric {
    let time_unix_nano = nanoseconds(report.until);
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for (labels, value) in &family.points {
        let start_time_unix_nano = nanoseconds(report.start_of(&family.name, labels));
        match value {
            Point::Gauge(number) | Point::Peak(number) | Point::Counter(number) => numbers.push(NumberDataPoint {
                attributes: attributes(labels),
                start_time_unix_nano,
                time_unix_nano,
                value: Some(number_data_point::Value::AsDouble(*number)),
                ..Default::default()
            }),
            Point::Histogram(histogram) => histograms.push(HistogramDataPoint {
                attributes: attributes(labels),
                start_time_unix_nano,
                time_unix_nano,
                count: histogram.count(),
                sum: Some(histogram.sum),
                bucket_counts: histogram.counts.into(),
                explicit_bounds: BOUNDS.into(),
                ..Default::default()
            }),
        }
    }
    let aggregation_temporality =
        if report.is_delta { AggregationTemporality::Delta } else { AggregationTemporality::Cumulative }.into();
    let data = family.points.first().map(|(_, value)| match value {
        Point::Gauge(_) | Point::Peak(_) => Data::Gauge(Gauge { data_points: numbers }),
        Point::Counter(_) => Data::Sum(Sum { data_points: numbers, aggregation_temporality, is_monotonic: true }),
        Point::Histogram(_) => Data::Histogram(Histogram { data_points: histograms, aggregation_temporality }),
    });
    Metric { name: family.name.clone(), description: family.help.clone(), data, ..Default::default() }
}

fn attributes(labels: &Labels) -> Vec<KeyValue> {
    Attributes::from(labels.iter().map(|(key, text)| opentelemetry::KeyValue::new(key.clone(), text.clone()))).0
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
