//! What every process has, a web process too: the middleware chains and the metrics.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::core::error::Result;
use crate::core::job::Field;
use crate::core::middleware::{Chain, Ending, PushResult};
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::runtime::diagnostics::{Event, RUBY};
use crate::core::runtime::service::Service;
use crate::core::store::{Pool, RedisSettings, Store};
use crate::features::expiry;
use crate::features::telemetry::costs::fleet::CostWriter;
use crate::features::telemetry::jobs::HistogramLabels;
use crate::features::telemetry::jobs::link as metrics;
use crate::features::telemetry::log::LogWriter;
use crate::features::telemetry::otlp_metrics::MetricsPush;
use crate::features::telemetry::readings::Readings;
use crate::features::telemetry::sampler::Sampler;
use crate::features::telemetry::traces::link as tracing;
use crate::features::telemetry::traces::{Annotation, OpenSpan, SamplingParameters, SamplingResult, Span, Traces};

/// The links around each job, outermost first.
pub type ServerChain = Chain<Ending, (Option<tracing::Consumer>, metrics::Executions)>;
/// The links around each push, outermost first.
pub type ClientChain = Chain<PushResult, (Option<tracing::Producer>, (expiry::StampDeadline, metrics::Reroutes))>;

/// The settings of [`Process`].
#[derive(Deserialize)]
pub struct ProcessSettings {
    tracing: bool,
    trace_parent_window: f64,
    sample_interval: Seconds,
    #[serde(default)]
    metrics_histograms: HistogramLabels,
    /// This host's name, if the `OTEL_*` variables may have the metrics pushed.
    push_metrics_as: Option<String>,
}

/// Starts no thread and opens no connection, unless tracing is on or metrics are pushed.
pub struct Process {
    /// The links around each job.
    pub server: Arc<ServerChain>,
    /// The links around each push.
    pub client: ClientChain,
    /// What its metrics are read from, and where its threads report.
    pub readings: Arc<Readings>,
    traces: Option<Arc<Traces>>,
    metrics_push: Option<MetricsPush>,
    sample_interval: Duration,
    sampler: Mutex<Option<Service>>,
    /// For the sampler of a process without a worker.
    own_store: OnceLock<Arc<Store>>,
}

impl Process {
    /// An export that cannot start is reported as an event and left off, so that jobs still run.
    pub fn new(settings: &ProcessSettings) -> Self {
        let readings = Arc::new(Readings::new(settings.metrics_histograms));
        let Readings { diagnostics, jobs, .. } = &*readings;
        diagnostics.dropped.add("log", 0);
        let traces = if settings.tracing { Traces::from_env(diagnostics) } else { Ok(None) };
        let traces = traces.inspect_err(|error| diagnostics.report(Event::Error(format!("Tracing is off: {error}"))));
        let traces = traces.ok().flatten().map(Arc::new);
        let consumer =
            traces.clone().map(|traces| tracing::Consumer { traces, parent_window: settings.trace_parent_window });
        let producer = traces.clone().map(tracing::Producer);
        let push = settings.push_metrics_as.as_ref().map_or(Ok(None), |host| MetricsPush::from_env(&readings, host));
        let push =
            push.inspect_err(|error| diagnostics.report(Event::Error(format!("Metrics are not pushed: {error}"))));
        Self {
            metrics_push: push.ok().flatten(),
            server: Arc::new(Chain::new((consumer, metrics::Executions(Arc::clone(jobs))))),
            client: Chain::new((producer, (expiry::StampDeadline, metrics::Reroutes(Arc::clone(jobs))))),
            readings,
            traces,
            sample_interval: settings.sample_interval.0,
            sampler: Mutex::default(),
            own_store: OnceLock::new(),
        }
    }

    /// Whether spans are being made.
    pub fn is_tracing(&self) -> bool {
        self.traces.is_some()
    }

    /// Whether the metrics go to an OpenTelemetry collector.
    pub fn pushes_metrics(&self) -> bool {
        self.metrics_push.is_some()
    }

    /// The trace context inside a running job, for its pushes and for Ruby's spans.
    pub fn trace_context(&self, call: usize) -> Vec<(&'static str, Field<'static>)> {
        self.server.with_state(call, |(span, _)| span.as_ref().map(tracing::JobSpan::ambient)).unwrap_or_default()
    }

    /// Changes a running job's span.
    pub fn annotate(&self, call: usize, change: Annotation) {
        self.server.with_state(call, |(attempt, _)| attempt.as_mut().map(|attempt| change.apply(&mut attempt.span)));
    }

    /// What the sampler in Ruby's SDK is told of a span that has just started.
    pub fn sampling_parameters(&self, span: OpenSpan) -> Option<SamplingParameters> {
        self.with_span(span, |span| span.sampling_parameters())?
    }

    /// Takes that sampler's answer.
    pub fn apply_sampling(&self, span: OpenSpan, result: SamplingResult) {
        self.with_span(span, |span| span.apply_sampling(result));
    }

    /// Takes the attributes of the resource in Ruby's SDK.
    pub fn apply_resource(&self, attributes: serde_json::Map<String, serde_json::Value>) {
        if let Some(traces) = &self.traces {
            traces.set_resource(attributes);
        }
    }

    fn with_span<T>(&self, span: OpenSpan, visit: impl FnOnce(&mut Span) -> T) -> Option<T> {
        match span {
            OpenSpan::Producer(call) => self.client.with_state(call, |(span, _)| span.as_mut()?.as_mut().map(visit)),
            OpenSpan::Consumer(call) => self.server.with_state(call, |(job, _)| Some(visit(&mut job.as_mut()?.span))),
        }
    }

    /// Exports the metrics and the spans that are queued, giving up after `timeout`.
    pub fn flush_telemetry(&self, timeout: Duration) {
        let flush_traces = || self.traces.iter().for_each(|traces| traces.flush(timeout));
        match &self.metrics_push {
            Some(push) => push.flush_during(timeout, flush_traces),
            None => flush_traces(),
        }
    }

    /// Ends the threads that a push may have started, before a supervisor forks. False if one outlasted `timeout`.
    pub fn stop_threads(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        self.traces.iter().all(|traces| traces.stop(deadline))
            & self.metrics_push.iter().all(|push| push.thread.join(deadline))
    }

    /// Counts new jobs that have reached Redis.
    pub fn count_enqueued(&self, queue: &str, class: &str, count: u64) {
        self.readings.jobs.count_enqueued(queue, class, count);
    }

    /// Counts a push that was dropped, because a job with the same lock exists.
    pub fn count_duplicate(&self, queue: &str, class: &str) {
        self.readings.jobs.count_duplicate(queue, class);
    }

    /// Counts the start of a wait, or its timeout.
    pub fn count_wait(&self, worker: &str, timed_out: bool) {
        self.readings.waiters.count(worker, timed_out);
    }

    /// Takes a measure of one database's outbox. Without `rows`, this process measures it no longer.
    pub fn note_outbox(&self, name: &str, key: &str, rows: Option<u64>, oldest_age: f64) {
        self.readings.outboxes.note(name, key, rows, oldest_age);
    }

    pub(crate) fn cost_writer(&self) -> CostWriter {
        CostWriter::new(&self.readings.jobs, self.sample_interval)
    }

    /// Whether [`Self::next_event`] has something at once.
    pub fn has_events(&self) -> bool {
        self.readings.diagnostics.has_events()
    }

    /// Waits for the next message to log. Being called is the proof that Ruby is running.
    pub fn next_event(&self, waker: &Waker, timeout: Duration) -> Option<Event> {
        self.readings.diagnostics.heartbeats.beat(RUBY);
        self.readings.diagnostics.next_event(waker, timeout)
    }

    /// Connections for calls from Ruby threads.
    pub fn pool(&self, redis: RedisSettings) -> Pool {
        Pool::new(Store::new(redis, &self.readings.diagnostics))
    }

    /// Starts the writer for standard output.
    pub fn log_writer(&self) -> Result<LogWriter> {
        LogWriter::start(&self.readings.diagnostics)
    }

    /// The text of `/metrics`.
    pub fn scrape(&self) -> String {
        self.readings.scrape()
    }

    /// Joins the samplers' election for a while, in a process that is scraped through Rack.
    pub fn join_sampler_election(&self, owner: &str, redis: RedisSettings) -> Result<()> {
        self.readings.samples.note_scrape();
        let worker_store = self.readings.worker().map(|worker| Arc::clone(worker.store()));
        let new_store = || Store::new(redis.clone(), &self.readings.diagnostics);
        let store = worker_store.unwrap_or_else(|| Arc::clone(self.own_store.get_or_init(new_store)));
        store.update(redis);
        self.start_sampler(owner, &store)
    }

    pub(crate) fn start_sampler(&self, owner: &str, store: &Arc<Store>) -> Result<()> {
        let mut sampler = self.sampler.lock();
        if sampler.is_none() {
            let task = Sampler::new(owner, self.sample_interval, &self.readings.samples, store);
            *sampler = Some(Service::start("sampler", &store.diagnostics, Waker::default(), task)?);
        }
        Ok(())
    }

    pub(crate) fn stop_sampler(&self, deadline: Instant) {
        let sampler = self.sampler.lock().take();
        sampler.inspect(|sampler| _ = sampler.stop(deadline));
    }
}
