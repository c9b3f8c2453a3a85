//! Writes one scrape in Prometheus's text format.

use std::fmt::Result;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// The label value that stands for everything past a cap.
pub(crate) const OVERFLOW: &str = "__overflow__";
const LONGEST_LABEL: usize = 200;

/// Users' text, cut to the length of a label.
pub(crate) fn label(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LABEL)]
}

/// Every name gets the prefix `sidekiq_`, and a counter's the suffix `_total`.
pub(crate) struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) -> Result {
        let Some(value) = value else { return Ok(()) };
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    pub fn counter(&mut self, name: &str, help: &str, value: f64) -> Result {
        count(&mut self.0.encode_descriptor(name, help, None, MetricType::Counter)?, value)
    }

    pub fn gauges<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (L, f64)>,
    ) -> Result {
        self.family(name, help, MetricType::Gauge, rows, |row, value| row.encode_gauge(&value))
    }

    pub fn counters<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (L, f64)>,
    ) -> Result {
        self.family(name, help, MetricType::Counter, rows, count)
    }

    pub fn family<L: EncodeLabelSet, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        rows: impl IntoIterator<Item = (L, V)>,
        encode: impl Fn(&mut MetricEncoder, V) -> Result,
    ) -> Result {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        rows.try_for_each(|(labels, value)| encode(&mut family.encode_family(&labels)?, value))
    }
}

fn count(row: &mut MetricEncoder, value: f64) -> Result {
    if value.fract() == 0.0 {
        row.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None)
    } else {
        row.encode_counter::<NoLabelSet, _, u64>(&value, None)
    }
}

pub(crate) fn render(write: impl Fn(&mut Page) -> Result + Send + Sync + 'static) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("sidekiq"), String::new());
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
        self.0(&mut Page(encoder))
    }
}
