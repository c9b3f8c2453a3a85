//! One reading of the metrics, as values and as Prometheus's text.

use std::borrow::Cow;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use super::histogram::Histogram;

/// The label value that stands for everything past a cap.
pub(crate) const OVERFLOW: &str = "__overflow__";
const LONGEST_LABEL: usize = 200;

/// Users' text, cut to the length of a label.
pub(crate) fn label(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LABEL)]
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Point {
    Gauge(f64),
    /// A gauge such as an age or a flag, of which a supervisor shows its workers' highest and not their sum.
    Peak(f64),
    Counter(f64),
    Histogram(Box<Histogram>),
}

pub(crate) type Labels = Vec<(Cow<'static, str>, String)>;

/// One metric, with a value of one kind for each set of labels. It has at least one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Family {
    /// As a scrape shows it.
    pub name: String,
    pub help: String,
    pub points: Vec<(Labels, Point)>,
}

/// Every name gets the prefix `sidekiq_`, and a counter's the suffix `_total`.
#[derive(Debug)]
pub(crate) struct Page(Vec<Family>);

impl Page {
    pub fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.gauges(name, help, value.map(|value| ([], value)));
    }

    pub fn peak(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.peaks(name, help, value.map(|value| ([], value)));
    }

    pub fn counter(&mut self, name: &str, help: &str, value: f64) {
        self.counters(name, help, [([], value)]);
    }

    pub fn gauges<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, f64>) {
        self.family(name, help, rows, Point::Gauge);
    }

    pub fn peaks<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, f64>) {
        self.family(name, help, rows, Point::Peak);
    }

    pub fn counters<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, f64>) {
        self.family(&format!("{name}_total"), help, rows, Point::Counter);
    }

    pub fn histograms<'l, const N: usize>(&mut self, name: &str, help: &str, rows: impl Rows<'l, N, Histogram>) {
        self.family(name, help, rows, |histogram| Point::Histogram(Box::new(histogram)));
    }

    fn family<'l, const N: usize, V>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl Rows<'l, N, V>,
        kind: fn(V) -> Point,
    ) {
        let point = |(labels, value): ([(&'static str, &str); N], V)| {
            (labels.map(|(key, text)| (key.into(), text.into())).into(), kind(value))
        };
        let points = Vec::from_iter(rows.into_iter().map(point));
        if !points.is_empty() {
            self.0.push(Family { name: format!("sidekiq_{name}"), help: help.to_owned(), points });
        }
    }
}

/// Values, each with its `N` labels.
pub(crate) trait Rows<'l, const N: usize, V>: IntoIterator<Item = ([(&'static str, &'l str); N], V)> {}

impl<'l, const N: usize, V, R: IntoIterator<Item = ([(&'static str, &'l str); N], V)>> Rows<'l, N, V> for R {}

fn encode(row: &mut MetricEncoder, value: &Point) -> fmt::Result {
    match value {
        Point::Gauge(value) | Point::Peak(value) => row.encode_gauge(value),
        Point::Counter(count) if count.fract() == 0.0 => {
            row.encode_counter::<NoLabelSet, _, u64>(&(*count as u64), None)
        }
        Point::Counter(count) => row.encode_counter::<NoLabelSet, _, u64>(count, None),
        Point::Histogram(histogram) => {
            row.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count(), &histogram.bounded_counts(), None)
        }
    }
}

pub(crate) fn collect(write: impl FnOnce(&mut Page)) -> Vec<Family> {
    let mut page = Page(Vec::new());
    write(&mut page);
    page.0
}

pub(crate) fn render(families: impl IntoIterator<Item = Family>) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Page(Vec::from_iter(families))));
    // Writing to a String cannot fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, points } in &self.0 {
            let (name, kind) = match points.first() {
                // The encoder adds the suffix itself.
                Some((_, Point::Counter(_))) => (name.trim_end_matches("_total"), MetricType::Counter),
                Some((_, Point::Histogram(_))) => (name.as_str(), MetricType::Histogram),
                _ => (name.as_str(), MetricType::Gauge),
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            points.iter().try_for_each(|(labels, value)| match labels.len() {
                0 => encode(&mut family, value),
                _ => encode(&mut family.encode_family(labels)?, value),
            })?;
        }
        Ok(())
    }
}
