//! Adds up the workers' metrics.

use std::collections::BTreeMap;

use crate::features::supervisor::channel::Metrics;
use crate::features::telemetry::exposition::{self, Family, Labels, Point};

/// How many points of ended workers are kept. One worker has some 14,000 when its label sets are full.
const MOST_RETIRED_POINTS: usize = 60_000;
const MILLION: f64 = 1e6;

/// Each metric's points, under its name and help.
type Families = BTreeMap<(String, String), BTreeMap<Labels, Point>>;

/// One worker's last answer.
#[derive(Default)]
pub(super) struct WorkerMetrics {
    /// Counters and histograms. One that leaves the worker's page, as cron's does at quiet, stays here.
    counters: Families,
    gauges: Families,
    fleet: String,
}

impl WorkerMetrics {
    pub fn update(&mut self, metrics: Metrics) {
        (self.gauges, self.fleet) = (Families::new(), metrics.fleet);
        for Family { name, help, points } in metrics.own {
            let is_gauge = matches!(points.first(), Some((_, Point::Gauge(_) | Point::Peak(_))));
            let families = if is_gauge { &mut self.gauges } else { &mut self.counters };
            families.entry((name, help)).or_default().extend(points);
        }
    }

    /// The fleet's metrics go too, since their sampler may be another process by now.
    pub fn forget_gauges(&mut self) {
        (self.gauges, self.fleet) = Default::default();
    }
}

/// The counts of the workers that have ended, which keep the sums from falling.
#[derive(Default)]
pub(super) struct Totals {
    retired: Families,
}

impl Totals {
    pub fn retire(&mut self, worker: &WorkerMetrics) {
        let has_room = self.retired.values().map(BTreeMap::len).sum::<usize>() < MOST_RETIRED_POINTS;
        add(&mut self.retired, &worker.counters, has_room);
    }

    pub fn render<'a>(&self, workers: impl Iterator<Item = &'a WorkerMetrics>) -> String {
        let (mut sums, mut fleet) = (self.retired.clone(), "");
        for worker in workers {
            add(&mut sums, &worker.counters, true);
            add(&mut sums, &worker.gauges, true);
            // These describe all of Redis, so two samplers during a handover are two views of the same numbers.
            if fleet.is_empty() {
                fleet = &worker.fleet;
            }
        }
        let families =
            sums.into_iter().map(|((name, help), points)| Family { name, help, points: Vec::from_iter(points) });
        exposition::render(families.filter(|family| !family.points.is_empty())) + fleet
    }
}

/// Without `has_room`, points that `sums` lacks are left out.
fn add(sums: &mut Families, more: &Families, has_room: bool) {
    for (family, points) in more {
        let sums = sums.entry(family.clone()).or_default();
        for (labels, value) in points {
            if has_room || sums.contains_key(labels) {
                sums.insert(labels.clone(), plus(value.clone(), sums.get(labels)));
            }
        }
    }
}

fn plus(mut value: Point, so_far: Option<&Point>) -> Point {
    match (&mut value, so_far) {
        (Point::Peak(peak), Some(Point::Peak(other))) => *peak = peak.max(*other),
        (Point::Gauge(sum), Some(Point::Gauge(other))) => *sum += other,
        (Point::Counter(sum), Some(Point::Counter(other))) => *sum = exact_sum(*sum, *other),
        (Point::Counter(sum), _) => *sum = exact_sum(*sum, 0.0),
        (Point::Histogram(histogram), Some(Point::Histogram(other))) => {
            let sum = exact_sum(histogram.sum, other.sum);
            histogram.add(other);
            histogram.sum = sum;
        }
        (Point::Histogram(histogram), _) => histogram.sum = exact_sum(histogram.sum, 0.0),
        _ => {}
    }
    value
}

/// A sum of floats depends on their order, which changes when a worker ends, and Prometheus would take a fall in the
/// last digit for a reset of the counter. So fractions are added as whole millionths.
fn exact_sum(one: f64, other: f64) -> f64 {
    let millionths = (one.fract() * MILLION).round() + (other.fract() * MILLION).round();
    one.trunc() + other.trunc() + (millionths / MILLION).floor() + millionths % MILLION / MILLION
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::telemetry::exposition::{collect, render};

    fn page(age: f64, buffered: f64, jobs: f64) -> Vec<Family> {
        collect(|page| {
            page.peak("age", "", Some(age));
            page.gauge("buffered", "", Some(buffered));
            page.counters("jobs", "", [([("worker", "A \"b\" # 1")], jobs)]);
        })
    }

    fn worker(own: Vec<Family>, fleet: &str) -> WorkerMetrics {
        let mut metrics = WorkerMetrics::default();
        metrics.update(Metrics { own, fleet: fleet.to_owned() });
        metrics
    }

    #[test]
    fn counts_add_up_but_ages_and_the_fleet_do_not() {
        let workers = [worker(page(1.5, 2.0, 3.0), "size 7\n"), worker(page(0.5, 20.0, 30.0), "size 7\n")];
        assert_eq!(Totals::default().render(workers.iter()), render(page(1.5, 22.0, 33.0)) + "size 7\n");
    }

    #[test]
    fn a_sum_of_seconds_stays_the_same_when_a_worker_ends() {
        let workers = [0.1, 0.2, 0.3].map(|seconds| worker(page(0.0, 0.0, seconds), ""));
        let mut totals = Totals::default();
        let before = totals.render(workers.iter());
        workers[1..].iter().for_each(|ended| totals.retire(ended));
        assert_eq!(totals.render(workers[..1].iter()), before);
        assert_eq!(before, render(page(0.0, 0.0, 0.6)));
    }

    #[test]
    fn an_ended_worker_leaves_only_its_own_counters() {
        let mut ended = worker(page(9.0, 9.0, 3.0), "crashes 7\n");
        let mut totals = Totals::default();
        let own = collect(|page| page.gauge("buffered", "", Some(9.0)));
        ended.update(Metrics { own, fleet: "crashes 7\n".to_owned() });
        totals.retire(&ended);
        assert_eq!(totals.render([worker(page(1.0, 2.0, 30.0), "")].iter()), render(page(1.0, 2.0, 33.0)));
    }
}
