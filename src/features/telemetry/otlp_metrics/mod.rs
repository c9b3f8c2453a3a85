//! Pushes the metrics of `/metrics` to an OpenTelemetry collector, where `OTEL_METRICS_EXPORTER` asks for it.
//!
//! The SDK's instruments would count each job a second time, and cannot take a histogram that is counted already. So a
//! thread reads what a scrape would, and fills OTLP's messages with it.

mod encoding;
mod temporality;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;

use self::temporality::Temporality;
use super::otel::collector::Collector;
use super::otel::export_log::ExportLog;
use super::otel::variables::Variables;
use super::otel::{Signal, resource};
use super::readings::Readings;
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::service::{Service, Task};

const VARIABLE: &str = "OTEL_METRICS_EXPORTER";
/// Ruby's SDK reads the same variable, so the other exporters that the specification names earn no warning.
const OTHER_EXPORTERS: [&str; 5] = ["none", "console", "prometheus", "logging", "otlp/stdout"];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const BETWEEN_PARTIAL_SUCCESS_WARNINGS: Duration = Duration::from_secs(600);

pub(crate) struct MetricsPush {
    /// A flush request is answered by dropping it.
    flushes: Sender<Sender<()>>,
    /// A worker flushes when Sidekiq stops, and again after the app's exit hooks. It waits in vain only once.
    gave_up: AtomicBool,
    waker: Waker,
    diagnostics: Arc<Diagnostics>,
    pub thread: Service,
}

impl MetricsPush {
    /// `None` unless the environment asks for it.
    pub fn from_env(readings: &Arc<Readings>, hostname: &str) -> Result<Option<Self>> {
        let diagnostics = Arc::clone(&readings.diagnostics);
        let variables = Variables::from_env(Signal::Metrics, &diagnostics);
        if !is_selected(&variables) || variables.is_true("OTEL_SDK_DISABLED") {
            return Ok(None);
        }
        let interval = variables.number("OTEL_METRIC_EXPORT_INTERVAL", 1);
        let interval = interval.map_or(DEFAULT_INTERVAL, |milliseconds| Duration::from_millis(milliseconds.into()));
        let ((flushes, flush_requests), waker) = (bounded(4), Waker::default());
        let task = MetricsExport {
            readings: Arc::clone(readings),
            collector: Collector::from_variables(&variables)?,
            resource: resource_of_process(&variables, hostname),
            temporality: Temporality::from_variables(&variables, SystemTime::now()),
            flush_requests,
            interval,
            due: Instant::now() + interval,
            log: ExportLog::new(Signal::Metrics, BETWEEN_PARTIAL_SUCCESS_WARNINGS),
        };
        let thread = Service::start("metrics", &diagnostics, waker.clone(), task)?;
        diagnostics.dropped.add("metric", 0);
        readings.samples.note_pushing();
        Ok(Some(Self { flushes, gave_up: AtomicBool::new(false), waker, diagnostics, thread }))
    }

    /// Exports now, and runs `meanwhile`. It waits for the export until `timeout` has passed in all.
    pub fn flush_during(&self, timeout: Duration, meanwhile: impl FnOnce()) {
        let ((request, answered), deadline) = (bounded(0), Instant::now() + timeout);
        drop(self.flushes.try_send(request));
        self.waker.wake();
        meanwhile();
        if !self.gave_up.load(Ordering::Relaxed) && answered.recv_deadline(deadline) == Err(RecvTimeoutError::Timeout) {
            self.gave_up.store(true, Ordering::Relaxed);
            let message = format!("Stopped waiting for the last metrics to be exported, after {timeout:?}");
            self.diagnostics.report(Event::Warn(message));
        }
    }
}

fn is_selected(variables: &Variables) -> bool {
    let list = variables.text(VARIABLE).unwrap_or_default().to_lowercase();
    let names = Vec::from_iter(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
    for unknown in names.iter().filter(|name| **name != "otlp" && !OTHER_EXPORTERS.contains(name)) {
        variables.warn(format!("{VARIABLE} names {unknown:?}, which is ignored: otlp is supported"));
    }
    names.contains(&"otlp")
}

/// A backend tells one process's counters from another's only by the resource, where a scrape would have an address.
fn resource_of_process(variables: &Variables, hostname: &str) -> Resource {
    const INSTANCE: &str = "service.instance.id";
    let (given, pid) = (resource::from_variables(variables), std::process::id());
    // The workers that one command forks all inherit the same variables, so even a given id needs the pid.
    let host = given.get(&INSTANCE.into()).map_or_else(|| hostname.to_owned(), |id| id.to_string());
    resource::merged(&given, vec![KeyValue::new(INSTANCE, format!("{host}:{pid}"))])
}

struct MetricsExport {
    readings: Arc<Readings>,
    collector: Collector,
    resource: Resource,
    temporality: Temporality,
    flush_requests: Receiver<Sender<()>>,
    interval: Duration,
    due: Instant,
    log: ExportLog,
}

impl MetricsExport {
    fn export(&mut self) {
        // Or else each console and rake task of the app would leave series of its own in the backend.
        if self.readings.is_unused() {
            return;
        }
        let (now, [own, of_fleet]) = (SystemTime::now(), self.readings.families());
        let report = self.temporality.report(own, of_fleet, now);
        let points = report.families.iter().map(|family| family.points.len()).sum();
        // A retry would gain nothing, since the next export has everything that this one had.
        let delivery = self.collector.send(&encoding::request(&report, &self.resource), 0);
        self.log.note(&delivery, points, &self.readings.diagnostics);
        if delivery.is_ok() {
            self.temporality.note_delivered(report);
        }
    }
}

impl Task for MetricsExport {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let (requests, now) = (Vec::from_iter(self.flush_requests.try_iter()), Instant::now());
        if requests.is_empty() && now < self.due {
            return self.due - now;
        }
        self.due = now + self.interval;
        self.export();
        drop(requests);
        Duration::ZERO
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_otlp_turns_it_on_and_only_an_unknown_name_earns_a_warning() {
        for (list, selected, warnings) in
            [("", false, 0), ("None", false, 0), ("console, OTLP", true, 0), ("oltp", false, 1)]
        {
            let variables = Variables::of(&[(VARIABLE, list)]);
            assert_eq!((is_selected(&variables), variables.warnings().len()), (selected, warnings), "{list}");
        }
    }
}
