//! The jobs that are running: lists them, reports the stuck ones, and stops one that is cancelled or out of time.
//!
//! The ledger already knows what runs and since when, so a plain job tells this module nothing. The timer is a Rust
//! thread, which goes on while native code has the GVL. What only Ruby can do, it leaves as an [`Order`].

mod escalation;
pub mod fleet;
mod job;
pub(crate) mod keys;
mod requests;
mod timer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;

use crate::core::fetch::Fetcher;
use crate::core::runtime::Waker;
use crate::core::runtime::gvl::NativeThread;
use crate::features::cancel;
use escalation::Escalation;
pub use escalation::{Reason, StopStep};
pub(crate) use job::RunningJob;
pub(crate) use requests::{Inbox, attach};
pub(crate) use timer::Timer;

/// Ruby comes for its orders at least this often, which shows that it still runs.
const ORDER_WAIT: Duration = Duration::from_secs(1);
/// Above every token of the working set, and still an immediate Integer in Ruby.
const FIRST_ADOPTED_TOKEN: u64 = 1 << 60;

/// The lines of each job's backtrace, by its token.
pub type Backtraces = HashMap<u64, Vec<String>>;

/// Something for Ruby to do.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields' names say all")]
pub enum Order {
    /// Take this step, and call [`Watchdog::confirm`]. It is repeated until then.
    Stop { token: u64, reason: Reason, step: StopStep },
    /// Log this, with the job's backtrace.
    Report { token: u64, is_error: bool, message: String },
    /// Call [`Watchdog::give_backtraces`].
    Backtraces,
    /// Call [`Watchdog::confirm_class`].
    Class { name: String },
}

/// What the timer, the jobs' threads and Ruby's watchdog thread share.
pub struct Watchdog {
    fetcher: Arc<Fetcher>,
    inbox: Arc<Inbox>,
    cancelled: Arc<cancel::Record>,
    stuck_after: Option<Duration>,
    state: Mutex<WatchdogState>,
}

struct WatchdogState {
    /// Jobs that a plugin's fetcher took, which the ledger does not have.
    adopted: HashMap<u64, RunningJob>,
    next_adopted_token: u64,
    /// When each job with a `max_runtime` is out of time.
    deadlines: HashMap<u64, Instant>,
    escalations: HashMap<u64, Escalation>,
    orders: Vec<Order>,
    backtraces: Option<Backtraces>,
    /// Whether the app has each class that was asked about.
    classes: HashMap<String, bool>,
    ruby: Option<Waker>,
    ruby_seen: Instant,
    timer_wakes: Instant,
}

impl Watchdog {
    pub(crate) fn new(
        fetcher: &Arc<Fetcher>,
        inbox: Arc<Inbox>,
        cancelled: Arc<cancel::Record>,
        stuck_after: Option<Duration>,
    ) -> Arc<Self> {
        let state = WatchdogState {
            adopted: HashMap::default(),
            next_adopted_token: FIRST_ADOPTED_TOKEN,
            deadlines: HashMap::default(),
            escalations: HashMap::default(),
            orders: Vec::new(),
            backtraces: None,
            classes: HashMap::default(),
            ruby: None,
            ruby_seen: Instant::now(),
            timer_wakes: Instant::now(),
        };
        Arc::new(Self { fetcher: Arc::clone(fetcher), inbox, cancelled, stuck_after, state: Mutex::new(state) })
    }

    /// Watches a job that a plugin's fetcher took for the calling thread, until [`Self::forget`]. Returns its token.
    pub fn adopt(&self, queue: String, payload: Vec<u8>) -> u64 {
        let mut state = self.state.lock();
        let token = state.next_adopted_token;
        state.next_adopted_token += 1;
        let (payload, thread) = (Some(Arc::new(payload)), NativeThread::current());
        state.adopted.insert(token, RunningJob { token, queue, payload, since: Instant::now(), thread });
        token
    }

    /// An adopted job has ended.
    pub fn forget(&self, token: u64) {
        self.state.lock().adopted.remove(&token);
    }

    pub(crate) fn has_adopted_jobs(&self) -> bool {
        !self.state.lock().adopted.is_empty()
    }

    /// The job's `perform` begins, and may take this long.
    pub fn start_clock(&self, token: u64, max_runtime: Duration) {
        let Some(deadline) = Instant::now().checked_add(max_runtime) else { return };
        let mut state = self.state.lock();
        state.deadlines.insert(token, deadline);
        if deadline < state.timer_wakes {
            state.timer_wakes = deadline;
            self.wake_timer();
        }
    }

    /// The job's `perform` has ended. What follows it, such as a slow error handler, does not count towards `max_runtime`.
    pub fn stop_clock(&self, token: u64) {
        let mut state = self.state.lock();
        state.deadlines.remove(&token);
        if state.escalations.get(&token).is_some_and(|escalation| escalation.reason == Reason::TimedOut) {
            state.escalations.remove(&token);
        }
    }

    /// Whether a request or the record has cancelled the job, though Ruby may have had no order yet.
    pub fn is_cancelled(&self, token: u64) -> bool {
        let payload =
            self.fetcher.runs(|run| run.payload.as_ref().filter(|_| run.ticket.token == token).cloned()).pop();
        let state = self.state.lock();
        state.escalations.get(&token).is_some_and(|escalation| escalation.reason == Reason::Cancelled)
            || payload.is_some_and(|payload| self.cancelled.cancellations.lock().include(&payload))
    }

    /// Sleeps until there is an order, a second passes or the waker is interrupted.
    pub fn await_orders(&self, waker: &Waker) {
        let mut state = self.state.lock();
        if state.orders.is_empty() {
            state.ruby = Some(waker.clone());
            drop(state);
            waker.wait_until(Instant::now() + ORDER_WAIT);
        }
    }

    /// The caller must have the GVL. Until it does, the timer can still deal with an order in another way.
    pub fn take_orders(&self) -> Vec<Order> {
        let mut state = self.state.lock();
        state.ruby_seen = Instant::now();
        std::mem::take(&mut state.orders)
    }

    /// Ruby has taken the step. A job that `cooperates` is known to look at its flag.
    pub fn confirm(&self, token: u64, step: StopStep, cooperates: bool) {
        if let Some(escalation) = self.state.lock().escalations.get_mut(&token) {
            escalation.confirm(step, cooperates, Instant::now());
        }
    }

    /// Answers [`Order::Backtraces`].
    pub fn give_backtraces(&self, backtraces: Backtraces) {
        self.state.lock().backtraces = Some(backtraces);
        self.wake_timer();
    }

    /// Answers [`Order::Class`].
    pub fn confirm_class(&self, name: String, is_there: bool) {
        self.state.lock().classes.insert(name, is_there);
        self.wake_timer();
    }

    /// How many jobs have run for `stuck_after`.
    pub(crate) fn stuck_jobs(&self) -> usize {
        let now = Instant::now();
        self.jobs(&self.state.lock()).iter().filter(|job| self.is_stuck(job, now)).count()
    }

    fn is_stuck(&self, job: &RunningJob, now: Instant) -> bool {
        self.stuck_after.is_some_and(|stuck_after| now - job.since >= stuck_after)
    }

    fn jobs(&self, state: &WatchdogState) -> Vec<RunningJob> {
        let mut jobs = self.fetcher.runs(|run| {
            let (token, queue) = (run.ticket.token, self.fetcher.queues.name(run.ticket.queue).to_owned());
            Some(RunningJob { token, queue, payload: run.payload.clone(), since: run.since, thread: run.thread })
        });
        jobs.extend(state.adopted.values().cloned());
        jobs
    }

    fn wake_timer(&self) {
        self.cancelled.waker.wake();
    }
}

impl WatchdogState {
    fn post(&mut self, order: Order) {
        if !self.orders.contains(&order) {
            self.orders.push(order);
        }
        self.ruby.take().inspect(|ruby| ruby.wake());
    }

    fn stop(&mut self, token: u64, reason: Reason, now: Instant) {
        self.escalations.entry(token).or_insert_with(|| Escalation::new(reason, now)).add_reason(reason, now);
    }
}
