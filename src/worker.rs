//! A Sidekiq server's threads: their start, and their order of stopping.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::core::error::Result;
use crate::core::fetch;
use crate::core::fetch::{FetchSettings, Fetcher};
use crate::core::hooks::Hooks;
use crate::core::middleware::Ending;
use crate::core::recovery::lease::{Lease, RENEWALS_PER_LEASE};
use crate::core::recovery::upkeep::Upkeep;
use crate::core::runtime::Waker;
use crate::core::runtime::clock::Seconds;
use crate::core::runtime::diagnostics::{Event, RUBY};
use crate::core::runtime::service::Service;
use crate::core::store::dead_set::DeadSetLimits;
use crate::core::store::{RedisSettings, Store};
use crate::core::working_set::{EffectKind, Effects, OWN_EFFECTS, Value};
use crate::feature_list::{self, Attached};
use crate::features::cron::{self, Cron, Schedule};
use crate::features::drain::DrainNotice;
use crate::features::history::{self, HistorySettings};
use crate::features::leader::Candidate;
use crate::features::limits::{Classifier, Limits, Rules};
use crate::features::running::{Timer, Watchdog};
use crate::features::schedule::{Mover, RubyHandoff, SchedulerSettings};
use crate::features::sizing::{Sizing, SizingSettings};
use crate::features::supervisor;
use crate::features::telemetry::endpoint::{Address, Endpoint};
use crate::features::time_slice::TimeSlices;
use crate::health::Health;
use crate::process::{Process, ServerChain};

/// Stopping gives up on Redis after this long. Recovery then does the rest.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings of [`Worker`].
#[derive(Deserialize)]
pub struct WorkerSettings {
    /// Sidekiq's identity for this process.
    identity: String,
    redis: RedisSettings,
    fetch: FetchAndRules,
    dead_set: DeadSetLimits,
    stuck_after: Option<Seconds>,
    scheduler: Option<SchedulerSettings>,
    cron: Option<Schedule>,
    endpoint: Option<Address>,
    history: Option<HistorySettings>,
}

#[derive(Deserialize)]
struct FetchAndRules {
    #[serde(flatten)]
    settings: FetchSettings,
    #[serde(default)]
    rules: Rules,
}

/// The threads of one Sidekiq server.
pub struct Worker {
    /// Where the metrics are served, if a port was free at start.
    pub address: Option<String>,
    /// What the limits keep for this worker.
    pub limits: Arc<Limits>,
    /// Whether `sidekiq-oxide drain` has told it something.
    pub drain: Arc<DrainNotice>,
    identity: String,
    effect_kinds: Vec<EffectKind>,
    health: Arc<Health>,
    chain: Arc<ServerChain>,
    handoff: Arc<RubyHandoff>,
    fetch: fetch::FetchThread,
    lease: Service,
    upkeep: Service,
    timer: Service,
    scheduler: Option<Service>,
    endpoint: Option<Service>,
    history: Option<Service>,
}

impl Worker {
    /// Registers in Redis and starts every thread.
    pub fn start(process: &Process, settings: WorkerSettings) -> Result<Self> {
        let (identity, lease, dead_set) = (&settings.identity, settings.fetch.settings.lease.0, settings.dead_set);
        let diagnostics = &process.readings.diagnostics;
        let store = Store::new(settings.redis, diagnostics);
        let mut hooks = Hooks { effects: OWN_EFFECTS.into(), ..Hooks::default() };
        let Attached { limits, cancelled, drain, inbox } = feature_list::attach(&mut hooks, process, identity);
        let fetcher =
            Arc::new(Fetcher::new(&settings.fetch.settings, hooks.gates, supervisor::siblings(), diagnostics));
        limits.add_rules(&fetcher, &settings.fetch.rules);
        let cron = settings
            .cron
            .map(|schedule| Cron::start(schedule, identity, &store, &process.readings))
            .transpose()?
            .map(Arc::new);
        let history =
            settings.history.map(|history| history::start(history, identity, &store, &fetcher)).transpose()?;
        let fetch = fetch::start(&fetcher, &store, identity, dead_set, hooks.followers, hooks.sorter)?;
        let upkeep = Upkeep::new(lease / RENEWALS_PER_LEASE, &store, hooks.chores);
        let renewer = Lease::new(identity, lease, &fetcher, &store, &upkeep.cue);
        let renewer = Service::start("lease", diagnostics, Waker::default(), renewer)?;
        let upkeep = Service::start("upkeep", diagnostics, upkeep.cue.waker.clone(), upkeep)?;

        let watchdog = Watchdog::new(&fetcher, inbox, cancelled, settings.stuck_after.map(|seconds| seconds.0));
        let timer = Timer::start(&watchdog, identity, &store)?;

        let handoff = Arc::default();
        let mover =
            settings.scheduler.map(|settings| Mover::new(settings, identity, lease, dead_set, &handoff, &store));
        let scheduler =
            mover.map(|mover| Service::start("scheduler", diagnostics, Waker::default(), mover)).transpose()?;

        let health = Arc::new(Health { store, fetcher, watchdog, cron, readings: Arc::clone(&process.readings) });
        process.readings.set_worker(Some(Arc::<Health>::downgrade(&health)));
        diagnostics.heartbeats.beat(RUBY);
        let exports_metrics = settings.endpoint.is_some();
        let own_address = settings.endpoint.filter(|_| !supervisor::is_supervised());
        let endpoint = own_address.map(|address| Endpoint::new(address, health.clone(), diagnostics));
        let address = endpoint.as_ref().map_or_else(supervisor::metrics_address, Endpoint::address);
        let endpoint =
            endpoint.map(|endpoint| Service::start("endpoint", diagnostics, Waker::default(), endpoint)).transpose()?;
        if exports_metrics || process.pushes_metrics() {
            process.start_sampler(identity, &health.store)?;
        }
        supervisor::report_boot(health.clone());
        let chain = Arc::clone(&process.server);
        let identity = settings.identity;
        Ok(Self {
            address,
            limits,
            drain,
            identity,
            effect_kinds: hooks.effects,
            health,
            chain,
            handoff,
            fetch,
            lease: renewer,
            upkeep,
            timer,
            scheduler,
            endpoint,
            history,
        })
    }

    /// Adds one of the arrays that Ruby has recorded. False if nobody knows the kind, or it takes other values.
    pub fn add_effect(&self, effects: &mut Effects, kind: &str, values: &[Value]) -> bool {
        let part = self.effect_kinds.iter().find(|(name, _)| *name == kind).and_then(|(_, read)| read(values));
        part.map(|part| effects.add(part)).is_some()
    }

    /// Ends an attempt: closes its `call` of the middleware chain, and settles its `token`. It has no call if it never
    /// started, and no token if another fetcher took it. Returns a mark for [`Fetcher::await_settlement`].
    pub fn settle(&self, token: Option<u64>, call: Option<usize>, ending: &Ending, effects: Effects) -> u64 {
        if let Some(call) = call {
            self.chain.after(call, ending);
        }
        self.fetcher().settle(token, ending.outcome, effects)
    }

    /// Where Sidekiq's threads get their jobs.
    pub fn fetcher(&self) -> &Fetcher {
        &self.health.fetcher
    }

    /// What watches the running jobs.
    pub fn watchdog(&self) -> Arc<Watchdog> {
        Arc::clone(&self.health.watchdog)
    }

    /// Where Ruby gets the due jobs that it must push.
    pub fn handoff(&self) -> Arc<RubyHandoff> {
        Arc::clone(&self.handoff)
    }

    /// Where Ruby gets the jobs whose keys it must find.
    pub fn classifier(&self) -> Classifier {
        Classifier::new(&self.health.fetcher, &self.limits, &self.health.store, &self.identity)
    }

    /// The cron poller, if there is a schedule.
    pub fn cron(&self) -> Option<Arc<Cron>> {
        self.health.cron.clone()
    }

    /// Has this process stand for the role of leader.
    pub fn candidate(&self, identity: &str, lease: Duration) -> Result<Candidate> {
        Candidate::start(identity, lease, &self.health.store)
    }

    /// Has the size of some capsules follow their work.
    pub fn start_sizing(&self, settings: &SizingSettings, gvl: &'static TimeSlices) -> Result<Sizing> {
        Sizing::start(settings, &self.health.fetcher, gvl, &self.health.store.diagnostics)
    }

    /// False where Redis refuses client tracking, so that empty queues are polled.
    pub fn has_client_tracking(&self) -> bool {
        self.fetch.has_client_tracking
    }

    /// Whether Redis cannot be reached.
    pub fn is_cut_off(&self) -> bool {
        self.health.store.outage.cause().is_some()
    }

    /// Rises each time that this process moves to another master.
    pub fn master_generation(&self) -> u64 {
        self.health.store.master_generation()
    }

    /// Later connections use these settings.
    pub fn update_redis(&self, settings: RedisSettings) {
        self.health.store.update(settings);
    }

    /// Keeps the cron heartbeat of a poller that is not ours, or ends it for either kind.
    pub fn cron_heartbeat(&self, running: bool) {
        let heartbeats = &self.health.store.diagnostics.heartbeats;
        if running { heartbeats.beat(cron::HEARTBEAT) } else { heartbeats.stop(cron::HEARTBEAT) }
    }

    /// Counts the restart of one of Ruby's threads.
    pub fn count_restart(&self, thread: &'static str) {
        self.health.store.diagnostics.restarts.add(thread, 1);
    }

    /// Fails both probes with this cause, for as long as Sidekiq's dead processors cannot be replaced.
    pub fn set_processors_failing(&self, cause: Option<String>) {
        self.health.store.diagnostics.set_failing("processor", cause);
    }

    /// Takes no more work and returns the buffers. The lease, acks and recovery go on.
    pub fn quiet(&self) {
        self.fetcher().quiet();
        self.scheduler.iter().for_each(Service::interrupt);
    }

    /// Sends the last acks, returns every other job and removes this process's keys.
    pub fn stop(&self, process: &Process) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        self.quiet();
        self.endpoint.iter().for_each(Service::interrupt);
        if !self.fetch.service.stop(deadline) {
            let message =
                "Redis did not answer in time; unfinished jobs stay there until another process recovers them";
            self.health.store.diagnostics.report(Event::Warn(message.to_owned()));
        }
        let optional = [&self.scheduler, &self.endpoint, &self.history].into_iter().flatten();
        for service in [&self.lease, &self.timer, &self.upkeep].into_iter().chain(optional) {
            service.stop(deadline);
        }
        process.stop_sampler(deadline);
        supervisor::report_stop();
        process.readings.set_worker(None);
    }
}
