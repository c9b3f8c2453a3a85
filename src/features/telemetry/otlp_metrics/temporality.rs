//! Whether counters and histograms go out as running totals, or as their gain since the last export that arrived.

use std::time::SystemTime;

use foldhash::HashMap;

use crate::features::telemetry::exposition::{Family, Labels, Point};
use crate::features::telemetry::otel::variables::Variables;

const VARIABLE: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";

type ExportedTotals = HashMap<(String, Labels), Point>;
/// The start and the latest total of each of the fleet's counters.
type Starts = HashMap<(String, Labels), (SystemTime, f64)>;

pub(super) struct Temporality {
    since: SystemTime,
    /// The totals at `since`. `None` where running totals are sent.
    delivered: Option<ExportedTotals>,
    /// As last delivered. Only running totals have them.
    fleet_starts: Starts,
}

/// The values of one export.
pub(super) struct MetricsReport {
    pub families: Vec<Family>,
    since: SystemTime,
    pub until: SystemTime,
    pub is_delta: bool,
    totals: ExportedTotals,
    fleet_starts: Starts,
}

impl MetricsReport {
    /// When the span of time began that a point covers.
    pub fn start_of(&self, name: &str, labels: &Labels) -> SystemTime {
        self.fleet_starts.get(&(name.to_owned(), labels.clone())).map_or(self.since, |(start, _)| *start)
    }
}

impl Temporality {
    pub fn from_variables(variables: &Variables, now: SystemTime) -> Self {
        let preference = variables.choice(VARIABLE, &["cumulative", "delta", "lowmemory"]);
        let delivered = matches!(preference, Some("delta" | "lowmemory")).then(ExportedTotals::default);
        Self { since: now, delivered, fleet_starts: Starts::default() }
    }

    pub fn report(&self, mut own: Vec<Family>, mut of_fleet: Vec<Family>, now: SystemTime) -> MetricsReport {
        let mut totals = ExportedTotals::default();
        if let Some(delivered) = &self.delivered {
            // The fleet's counters did not start with this process, and the last sampler has reported them so far.
            for (families, starts_at_zero) in [(&mut own, true), (&mut of_fleet, false)] {
                for Family { name, points, .. } in families {
                    for (labels, value) in points {
                        let key = (name.clone(), labels.clone());
                        let total = value.clone();
                        if let Some(earlier) = delivered.get(&key).or((!starts_at_zero).then_some(&total)) {
                            *value = gain(&total, earlier);
                        }
                        totals.insert(key, total);
                    }
                }
            }
        }
        let is_delta = self.delivered.is_some();
        let fleet_starts = if is_delta { Starts::default() } else { self.starts_of(&of_fleet, now) };
        own.append(&mut of_fleet);
        MetricsReport { families: own, since: self.since, until: now, is_delta, totals, fleet_starts }
    }

    pub fn note_delivered(&mut self, report: MetricsReport) {
        if report.is_delta {
            (self.since, self.delivered) = (report.until, Some(report.totals));
        }
        self.fleet_starts = report.fleet_starts;
    }

    /// The fleet's counters are older than this process. A first point that starts at its own time is OTLP's way to
    /// say so, or else a backend would take the whole total for something that has just happened.
    fn starts_of(&self, of_fleet: &[Family], now: SystemTime) -> Starts {
        let points = of_fleet.iter().flat_map(|family| family.points.iter().map(move |point| (&family.name, point)));
        let starts = points.filter_map(|(name, (labels, value))| {
            let Point::Counter(total) = *value else { return None };
            let key = (name.clone(), labels.clone());
            let earlier = self.fleet_starts.get(&key).filter(|(_, earlier)| *earlier <= total);
            Some((key, (earlier.map_or(now, |(start, _)| *start), total)))
        });
        starts.collect()
    }
}

fn gain(total: &Point, earlier: &Point) -> Point {
    match (total, earlier) {
        (Point::Counter(total), Point::Counter(earlier)) if total >= earlier => Point::Counter(total - earlier),
        (Point::Histogram(total), Point::Histogram(earlier)) => Point::Histogram(Box::new(total.since(earlier))),
        // A gauge, or a counter that has started again.
        _ => total.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::telemetry::exposition::collect;

    #[test]
    fn a_running_total_of_the_fleets_starts_at_the_first_report_that_arrives() {
        let at = |second| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
        let mut temporality = Temporality::from_variables(&Variables::of(&[]), at(0));
        let mut export = |second, of_fleet: Option<f64>, arrives: bool| {
            let counter = |name, value| collect(|page| page.counter(name, "", value));
            let of_fleet = of_fleet.map(|total| counter("fleet", total)).unwrap_or_default();
            let report = temporality.report(counter("own", 1.0), of_fleet, at(second));
            let starts = report.families.iter().map(|family| report.start_of(&family.name, &family.points[0].0));
            let starts = Vec::from_iter(starts);
            arrives.then(|| temporality.note_delivered(report));
            starts
        };
        assert_eq!(export(1, Some(7.0), false), [0, 1].map(at));
        assert_eq!(export(2, Some(7.0), true), [0, 2].map(at));
        assert_eq!(export(3, Some(8.0), true), [0, 2].map(at));
        // Another process is the sampler for a while, and then Redis forgets the total.
        assert_eq!(export(4, None, true), [at(0)]);
        assert_eq!(export(5, Some(9.0), true), [0, 5].map(at));
        assert_eq!(export(6, Some(0.0), true), [0, 6].map(at));
    }

    #[test]
    fn a_gain_is_since_the_last_delivery_and_the_fleets_past_is_not_one() {
        let mut temporality = Temporality::from_variables(&Variables::of(&[(VARIABLE, "Delta")]), SystemTime::now());
        let mut export = |own: f64, of_fleet: f64, arrives: bool| {
            let counter = |name, value| collect(|page| page.counter(name, "", value));
            let report = temporality.report(counter("own", own), counter("fleet", of_fleet), SystemTime::now());
            let values = Vec::from_iter(report.families.iter().map(|family| family.points[0].1.clone()));
            arrives.then(|| temporality.note_delivered(report));
            values
        };
        assert_eq!(export(2.0, 50.0, true), [2.0, 0.0].map(Point::Counter));
        assert_eq!(export(3.0, 51.0, false), [1.0, 1.0].map(Point::Counter));
        assert_eq!(export(7.0, 52.0, true), [5.0, 2.0].map(Point::Counter));
        assert_eq!(export(7.0, 1.0, true), [0.0, 1.0].map(Point::Counter));
    }
}
