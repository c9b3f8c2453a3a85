//! What every process has, a web process too: the middleware chains and the metrics.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::middleware::{Chain, ClientChain, Field, ServerChain, expiry, metrics, tracing};
use crate::runtime::diagnostics::Diagnostics;
use crate::runtime::service::Service;
use crate::store::Store;
use crate::telemetry::exposition::{self, Page};
use crate::telemetry::jobs::JobMetrics;
use crate::telemetry::sampler::{Sampler, Samples};
use crate::telemetry::traces::{self, Traces};
use crate::telemetry::waiters::WaiterMetrics;
use crate::worker::Health;
use crate::{Annotation, Event, LogWriter, Pool, RedisSettings, Result, Seconds, Waker};

/// The settings of [`Process`].
#[derive(Deserialize)]
pub struct ProcessSettings {
    tracing: Option<traces::Settings>,
    trace_parent_window: f64,
    sample_interval: Seconds,
}

/// Starts no thread and opens no connection, unless tracing is on.
pub struct Process {
    /// The links around each job.
    pub server: ServerChain,
    /// The links around each push.
    pub client: ClientChain,
    pub(crate) readings: Arc<Readings>,
    traces: Option<Arc<Traces>>,
    sample_interval: Duration,
    sampler: Mutex<Option<Service>>,
    /// For the sampler of a process without a worker.
    own_store: OnceLock<Arc<Store>>,
}

/// Everything that a scrape reads.
#[derive(Default)]
pub(crate) struct Readings {
    pub diagnostics: Arc<Diagnostics>,
    pub worker: Mutex<Weak<Health>>,
    jobs: Arc<JobMetrics>,
    waiters: WaiterMetrics,
    samples: Arc<Samples>,
}

impl Process {
    /// Tracing that cannot start is reported as an event and left off, so that jobs still run.
    pub fn new(settings: &ProcessSettings) -> Self {
        let readings = Arc::<Readings>::default();
        let Readings { diagnostics, jobs, .. } = &*readings;
        diagnostics.dropped.add("log", 0);
        let traces = settings.tracing.as_ref().map_or(Ok(None), |tracing| Traces::from_env(tracing, diagnostics));
        let traces = traces.inspect_err(|error| diagnostics.report(Event::Error(format!("Tracing is off: {error}"))));
        let traces = traces.ok().flatten().map(Arc::new);
        let consumer =
            traces.clone().map(|traces| tracing::Consumer { traces, parent_window: settings.trace_parent_window });
        let producer = traces.clone().map(tracing::Producer);
        Self {
            server: Chain::new((consumer, (expiry::DropStale, metrics::Executions(Arc::clone(jobs))))),
            client: Chain::new((producer, (expiry::StampDeadline, metrics::Enqueues(Arc::clone(jobs))))),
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

    /// The trace context inside a running job, for its pushes and for Ruby's spans.
    pub fn trace_context(&self, call: usize) -> Vec<(&'static str, Field<'static>)> {
        self.server.with_state(call, |(attempt, _)| attempt.as_ref().map(tracing::Attempt::ambient)).unwrap_or_default()
    }

    /// Changes a running job's span.
    pub fn annotate(&self, call: usize, change: Annotation) {
        self.server.with_state(call, |(attempt, _)| attempt.as_mut().map(|attempt| change.apply(&mut attempt.span)));
    }

    /// Exports the spans that are queued, giving up after `timeout`.
    pub fn flush_traces(&self, timeout: Duration) {
        self.traces.iter().for_each(|traces| traces.flush(timeout));
    }

    /// Counts a failure that never reached the chain.
    pub fn count_early_failure(&self, queue: &str, class: &str) {
        self.readings.jobs.count_early_failure(queue, class);
    }

    /// Counts the start of a wait, or its timeout.
    pub fn count_wait(&self, worker: &str, timed_out: bool) {
        self.readings.waiters.count(worker, timed_out);
    }

    /// Whether [`Self::next_event`] has something at once.
    pub fn has_events(&self) -> bool {
        self.readings.diagnostics.has_events()
    }

    /// Waits for the next message to log. Being called is the proof that Ruby is running.
    pub fn next_event(&self, waker: &Waker, timeout: Duration) -> Option<Event> {
        self.readings.diagnostics.ruby.beat();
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
        let worker_store = self.readings.worker.lock().upgrade().map(|worker| Arc::clone(&worker.store));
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

impl Readings {
    pub fn scrape(self: &Arc<Self>) -> String {
        let readings = Arc::clone(self);
        exposition::render(move |page| readings.write(page))
    }

    fn write(&self, page: &mut Page) -> fmt::Result {
        self.jobs.write(page)?;
        self.waiters.write(page)?;
        self.samples.write(page)?;
        let worker = self.worker.lock().upgrade();
        worker.map_or(Ok(()), |worker| worker.write(page))?;

        let Diagnostics { redis_errors, restarts, dropped, .. } = &*self.diagnostics;
        page.counter("oxide_redis_errors", "Redis calls that failed", redis_errors.get() as f64)?;
        let restarts = restarts.get().into_iter().map(|(thread, count)| ([("thread", thread)], count as f64));
        page.counters("oxide_thread_restarts", "Threads that died and were restarted", restarts)?;
        let dropped = dropped.get().into_iter().map(|(kind, count)| ([("kind", kind)], count as f64));
        page.counters("oxide_telemetry_dropped", "Spans and messages that were dropped", dropped)
    }
}
