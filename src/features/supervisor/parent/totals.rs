//! Adds up the workers' metrics. It works on their text, so that a new metric needs nothing here.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};

use crate::features::supervisor::channel::Metrics;

/// How many series of ended workers are kept. One worker has some 60,000 when its label sets are full.
const MOST_RETIRED_SERIES: usize = 250_000;

/// One worker's last answer.
#[derive(Default)]
pub(super) struct WorkerMetrics {
    /// Counters and histograms. One that leaves the worker's page, as cron's does at quiet, stays here.
    counters: Families,
    gauges: Families,
    fleet: String,
}

impl WorkerMetrics {
    pub fn update(&mut self, metrics: &Metrics) {
        self.forget_gauges();
        self.fleet.clone_from(&metrics.fleet);
        for (name, family) in Families::parse(&metrics.own).0 {
            let families = if family.is_gauge() { &mut self.gauges } else { &mut self.counters };
            families.merge(&name, &family, |_, newer| newer);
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
        let is_full = self.retired.0.values().map(|family| family.series.len()).sum::<usize>() >= MOST_RETIRED_SERIES;
        for (name, family) in &worker.counters.0 {
            let mut family = family.clone();
            if is_full {
                let known = self.retired.0.get(name);
                family.series.retain(|(series, _)| known.is_some_and(|known| known.positions.contains_key(series)));
            }
            self.retired.merge(name, &family, Billionths::add);
        }
    }

    pub fn render<'a>(&self, workers: impl Iterator<Item = &'a WorkerMetrics>) -> String {
        let (mut sums, mut fleet) = (self.retired.clone(), "");
        for worker in workers {
            worker.counters.0.iter().for_each(|(name, family)| sums.merge(name, family, Billionths::add));
            for (name, family) in &worker.gauges.0 {
                sums.merge(name, family, if is_additive(name) { Billionths::add } else { Billionths::max });
            }
            // These describe all of Redis, so two samplers during a handover are two views of the same numbers.
            if fleet.is_empty() {
                fleet = &worker.fleet;
            }
        }
        sums.render() + fleet
    }
}

/// A sum of floats depends on their order, which changes when a worker ends. Prometheus would take a fall in the last
/// digit for a reset of the counter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Billionths(i128);

impl Billionths {
    const ONE: i128 = 1_000_000_000;

    fn new(value: f64) -> Self {
        let fraction = (value.fract() * Self::ONE as f64).round() as i128;
        Self((value as i128).saturating_mul(Self::ONE).saturating_add(fraction))
    }

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Billionths {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, fraction) = ((self.0 / Self::ONE).abs(), (self.0 % Self::ONE).abs());
        formatter.write_str(format!("{sign}{whole}.{fraction:09}").trim_end_matches('0').trim_end_matches('.'))
    }
}

/// Ages and flags are not.
fn is_additive(gauge: &str) -> bool {
    !gauge.ends_with("_seconds") && !gauge.ends_with("_active")
}

#[derive(Clone, Default)]
struct Families(BTreeMap<String, Family>);

#[derive(Clone, Default)]
struct Family {
    /// Its HELP and TYPE lines.
    header: String,
    /// Each name with its labels, in the order of their first appearance, which keeps a histogram's buckets rising.
    series: Vec<(String, Billionths)>,
    positions: HashMap<String, usize>,
}

impl Family {
    fn is_gauge(&self) -> bool {
        self.header.ends_with(" gauge\n")
    }
}

impl Families {
    /// The families have no `positions`, and so can only be merged into others.
    fn parse(page: &str) -> Self {
        let mut families: Vec<(String, Family)> = Vec::new();
        for line in page.split('\n') {
            if let Some((name, _)) = line.strip_prefix("# HELP ").and_then(|rest| rest.split_once(' ')) {
                families.push((name.to_owned(), Family::default()));
            }
            let Some((_, family)) = families.last_mut() else { continue };
            if line.starts_with('#') {
                family.header.extend([line, "\n"]);
            } else if let Some((series, value)) = line.rsplit_once(' ') {
                family.series.extend(value.parse().ok().map(|value| (series.to_owned(), Billionths::new(value))));
            }
        }
        Self(families.into_iter().collect())
    }

    fn merge(&mut self, name: &str, other: &Family, combine: fn(Billionths, Billionths) -> Billionths) {
        let family = self.0.entry(name.to_owned()).or_default();
        family.header.clone_from(&other.header);
        for (series, value) in &other.series {
            match family.positions.get(series) {
                Some(position) => family.series[*position].1 = combine(family.series[*position].1, *value),
                None => {
                    family.positions.insert(series.clone(), family.series.len());
                    family.series.push((series.clone(), *value));
                }
            }
        }
    }

    fn render(&self) -> String {
        let mut page = String::new();
        for family in self.0.values() {
            page += &family.header;
            // Writing to a String cannot fail.
            family.series.iter().for_each(|(series, value)| _ = writeln!(page, "{series} {value}"));
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(name: &str, kind: &str, value: f64) -> String {
        format!("# HELP {name} Some words\n# TYPE {name} {kind}\n{name}{{worker=\"A \\\"b\\\" # 1\"}} {value}\n")
    }

    fn page(age: f64, buffered: f64, jobs: f64) -> String {
        family("age_seconds", "gauge", age) + &family("buffered", "gauge", buffered) + &family("jobs", "counter", jobs)
    }

    fn worker(own: String, fleet: String) -> WorkerMetrics {
        let mut metrics = WorkerMetrics::default();
        metrics.update(&Metrics { own, fleet });
        metrics
    }

    #[test]
    fn counts_add_up_but_ages_and_the_fleet_do_not() {
        let fleet = family("queue_size", "gauge", 7.0);
        let workers = [worker(page(1.5, 2.0, 3.0), fleet.clone()), worker(page(0.5, 20.0, 30.0), fleet.clone())];
        assert_eq!(Totals::default().render(workers.iter()), page(1.5, 22.0, 33.0) + &fleet);
    }

    #[test]
    fn a_sum_of_seconds_stays_the_same_when_a_worker_ends() {
        let workers = [0.1, 0.2, 0.3].map(|seconds| worker(family("runtime", "counter", seconds), String::new()));
        let mut totals = Totals::default();
        let before = totals.render(workers.iter());
        workers[1..].iter().for_each(|ended| totals.retire(ended));
        assert_eq!(totals.render(workers[..1].iter()), before);
        assert_eq!(before, family("runtime", "counter", 0.6));
    }

    #[test]
    fn an_ended_worker_leaves_only_its_own_counters() {
        let mut ended = worker(page(9.0, 9.0, 3.0), family("crashes", "counter", 7.0));
        let mut totals = Totals::default();
        ended.update(&Metrics { own: family("buffered", "gauge", 9.0), fleet: family("crashes", "counter", 7.0) });
        totals.retire(&ended);
        assert_eq!(totals.render([worker(page(1.0, 2.0, 30.0), String::new())].iter()), page(1.0, 2.0, 33.0));
    }
}
