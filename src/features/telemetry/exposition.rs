//! Writes one reading of the metrics: as Prometheus's text, or as values for another exporter.

use std::fmt::Result;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::histogram::Histogram;

/// The label value that stands for everything past a cap.
pub(crate) const OVERFLOW: &str = "__overflow__";
const LONGEST_LABEL: usize = 200;
const PREFIX: &str = "sidekiq";

/// Users' text, cut to the length of a label.
pub(crate) fn label(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LABEL)]
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Gauge(f64),
    Counter(f64),
    Histogram(Box<Histogram>),
}

pub(crate) type Labels = Vec<(&'static str, String)>;

/// One metric, with a value of one kind for each set of labels. It has at least one.
pub(crate) struct Family {
    /// As a scrape shows it.
    pub name: String,
    pub help: String,
    pub points: Vec<(Labels, Value)>,
}

/// Every name gets the prefix `sidekiq_`, and a counter's the suffix `_total`.
pub(crate) enum Page<'a> {
    Text(DescriptorEncoder<'a>),
    Values(&'a mut Vec<Family>),
}

impl Page<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) -> Result {
        self.gauges(name, help, value.map(|value| ([], value)))
    }

    pub fn counter(&mut self, name: &str, help: &str, value: f64) -> Result {
        self.counters(name, help, [([], value)])
    }

    pub fn gauges<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, f64>) -> Result {
        self.family(name, help, MetricType::Gauge, rows, Value::Gauge)
    }

    pub fn counters<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, f64>) -> Result {
        self.family(name, help, MetricType::Counter, rows, Value::Counter)
    }

    pub fn histograms<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl Rows<'l, N, Histogram>,
    ) -> Result {
        self.family(name, help, MetricType::Histogram, rows, |histogram| Value::Histogram(Box::new(histogram)))
    }

    fn family<'l, const N: usize, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        rows: impl Rows<'l, N, V>,
        to_value: fn(V) -> Value,
    ) -> Result {
        let mut rows = rows.into_iter().map(|(labels, value)| (labels, to_value(value))).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        match self {
            Self::Text(encoder) => {
                let mut family = encoder.encode_descriptor(name, help, None, kind)?;
                rows.try_for_each(|(labels, value)| match N {
                    0 => encode(&mut family, &value),
                    _ => encode(&mut family.encode_family(&labels)?, &value),
                })
            }
            Self::Values(families) => {
                let suffix = if matches!(kind, MetricType::Counter) { "_total" } else { "" };
                let points = rows.map(|(labels, value)| (labels.map(|(key, text)| (key, text.into())).into(), value));
                let name = format!("{PREFIX}_{name}{suffix}");
                families.push(Family { name, help: help.to_owned(), points: points.collect() });
                Ok(())
            }
        }
    }
}

/// Values, each with its `N` labels.
pub(crate) trait Rows<'l, const N: usize, V>: IntoIterator<Item = ([(&'static str, &'l str); N], V)> {}

impl<'l, const N: usize, V, R: IntoIterator<Item = ([(&'static str, &'l str); N], V)>> Rows<'l, N, V> for R {}

fn encode(row: &mut MetricEncoder, value: &Value) -> Result {
    match value {
        Value::Gauge(value) => row.encode_gauge(value),
        Value::Counter(count) if count.fract() == 0.0 => {
            row.encode_counter::<NoLabelSet, _, u64>(&(*count as u64), None)
        }
        Value::Counter(count) => row.encode_counter::<NoLabelSet, _, u64>(count, None),
        Value::Histogram(histogram) => {
            row.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count(), &histogram.bounded_counts(), None)
        }
    }
}

pub(crate) fn collect(write: impl FnOnce(&mut Page) -> Result) -> Vec<Family> {
    let mut families = Vec::new();
    // Only writing text can fail.
    let _ = write(&mut Page::Values(&mut families));
    families
}

pub(crate) fn render(write: impl Fn(&mut Page) -> Result + Send + Sync + 'static) -> String {
    let (mut registry, mut text) = (Registry::with_prefix(PREFIX), String::new());
    registry.register_collector(Box::new(Writer(write)));
    // Writing to a String cannot fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

struct Writer<F>(F);

impl<F> std::fmt::Debug for Writer<F> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> Result {
        formatter.write_str("Writer")
    }
}

impl<F: Fn(&mut Page) -> Result + Send + Sync + 'static> Collector for Writer<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> Result {
        self.0(&mut Page::Text(encoder))
    }
}
