//! The watchdog thread. It sleeps until a job can be stuck or out of time, or a request comes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::escalation::Action;
use super::requests::{self, ListedJob, Reply, Request};
use super::{Backtraces, ORDER_WAIT, Order, Reason, RunningJob, Watchdog, WatchdogState};
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::service::{Service, Task};
use crate::core::store::{Connection, Store, args, keys, scripts};
use crate::features::supervisor;

/// The pause between rounds while something is under way.
const TICK: Duration = Duration::from_millis(50);
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Ruby is taken to be stalled when it has not come for its orders in this long.
const STALLED_AFTER: Duration = ORDER_WAIT.saturating_mul(2);
/// After this, the answer goes without backtraces, so that the asker still has it in time.
const BACKTRACE_WAIT: Duration = Duration::from_millis(600);
/// Most workers are never asked, so the connection is opened for an answer, and kept this long for the next.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
/// Waiting for Redis delays every `max_runtime`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Timer {
    watchdog: Arc<Watchdog>,
    owner: String,
    connection: Connection,
    connection_used: Instant,
    /// Each with the time at which it is answered without backtraces.
    requests: Vec<(Request, Instant)>,
    /// When each job that is in the record of cancellations is stopped without a request.
    recorded_cancellations: BTreeMap<u64, Instant>,
    reported_stuck: BTreeSet<u64>,
    /// The hung jobs that the working set names.
    marked_hung: BTreeSet<u64>,
}

/// How things stand in one round.
struct TimerRound {
    now: Instant,
    jobs: Vec<RunningJob>,
    is_ruby_stalled: bool,
}

impl TimerRound {
    /// The job whose native code keeps Ruby from running, where that is known.
    fn gvl_owner(&self) -> Option<u64> {
        let owner = self.jobs.iter().find(|job| self.is_ruby_stalled && job.thread.was_last_to_acquire_gvl());
        owner.map(|job| job.token)
    }

    fn describe(&self, job: &RunningJob) -> String {
        let gvl = match self.gvl_owner() {
            Some(token) if token == job.token => ", and holds the GVL",
            _ if self.is_ruby_stalled => ", and Ruby is stalled",
            _ => "",
        };
        format!("{} has run for {:.1} s{gvl}", job.name(), (self.now - job.since).as_secs_f64())
    }
}

impl Task for Timer {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let watchdog = Arc::clone(&self.watchdog);
        let inbox = &watchdog.inbox;
        // Before the jobs are read, so that they include each one that had started by the time of this news.
        let (requests, has_cancellations) =
            (inbox.take_unread(), watchdog.cancelled.has_news.swap(false, Ordering::SeqCst));
        let mut state = watchdog.state.lock();
        let (jobs, now) = (watchdog.jobs(&state), Instant::now());
        let round = TimerRound { now, jobs, is_ruby_stalled: now - state.ruby_seen >= STALLED_AFTER };

        self.take_requests(requests, &mut state, &round);
        self.follow_cancellations(has_cancellations, &mut state, &round);
        self.report_stuck(&mut state, &round);
        let newly_hung = escalate(&mut state, &round);
        let hung = state.escalations.iter().filter(|(_, escalation)| escalation.is_hung).map(|(token, _)| *token);
        let hung = hung.collect();
        let answers = self.answers(&mut state, &round);
        let unlogged = take_reports_if_stalled(&mut state, &round);
        let wakes = self.next_round(&state, &round);
        state.timer_wakes = wakes;
        drop(state);

        self.mark_hung(hung);
        newly_hung.iter().for_each(|reason| _ = supervisor::request_replacement(reason));
        self.send(&answers, now);
        // Sidekiq's logger needs the GVL.
        unlogged.iter().for_each(|message| _ = writeln!(std::io::stderr(), "sidekiq-oxide: {message}"));
        wakes.saturating_duration_since(Instant::now())
    }

    fn reset(&mut self) {
        self.connection.close();
    }
}

impl Timer {
    pub fn start(watchdog: &Arc<Watchdog>, owner: &str, store: &Arc<Store>) -> Result<Service> {
        let timer = Self {
            watchdog: Arc::clone(watchdog),
            owner: owner.to_owned(),
            connection: Connection::new(None, store).with_longest_timeout(LONGEST_TIMEOUT),
            connection_used: Instant::now(),
            requests: Vec::new(),
            recorded_cancellations: BTreeMap::new(),
            reported_stuck: BTreeSet::new(),
            marked_hung: BTreeSet::new(),
        };
        Service::start("watchdog", &store.diagnostics, watchdog.cancelled.waker.clone(), timer)
    }

    fn take_requests(&mut self, requests: Vec<Request>, state: &mut WatchdogState, round: &TimerRound) {
        for request in requests {
            let tokens: Vec<_> = meant_by(&request, round).map(|job| job.token).collect();
            if request.cancel {
                tokens.iter().for_each(|token| state.stop(*token, Reason::Cancelled, round.now));
            }
            let needs_ruby = request.backtrace && !tokens.is_empty() && !round.is_ruby_stalled;
            if needs_ruby {
                state.backtraces = None;
                state.post(Order::Backtraces);
            }
            request.class.iter().for_each(|name| state.post(Order::Class { name: name.clone() }));
            let needs_ruby = needs_ruby || request.class.is_some();
            self.requests.push((request, if needs_ruby { round.now + BACKTRACE_WAIT } else { round.now }));
        }
    }

    /// A worker that was cut off misses the request to cancel a job, but later reads the record of cancellations.
    /// That is acted on only once any request has lapsed, or the job would be gone before its asker could find it.
    /// No request comes for the jobs of a batch.
    fn follow_cancellations(&mut self, has_news: bool, state: &mut WatchdogState, round: &TimerRound) {
        for job in round.jobs.iter().filter(|_| has_news) {
            let cancellations = self.watchdog.cancelled.cancellations.lock();
            if job.payload.as_ref().is_some_and(|payload| cancellations.include_batch_of(payload)) {
                self.recorded_cancellations.insert(job.token, round.now);
            } else if job.is_among(&cancellations) {
                self.recorded_cancellations.entry(job.token).or_insert(round.now + requests::LIFE);
            }
        }
        for (token, _) in self.recorded_cancellations.extract_if(.., |_, at| *at <= round.now) {
            state.stop(token, Reason::Cancelled, round.now);
        }
    }

    fn report_stuck(&mut self, state: &mut WatchdogState, round: &TimerRound) {
        let stuck: Vec<_> = round.jobs.iter().filter(|job| self.watchdog.is_stuck(job, round.now)).collect();
        for job in stuck.iter().filter(|job| !self.reported_stuck.contains(&job.token)) {
            let message = format!("stuck: {}", round.describe(job));
            state.post(Order::Report { token: job.token, is_error: false, message });
        }
        self.reported_stuck = stuck.iter().map(|job| job.token).collect();
    }

    fn answers(&mut self, state: &mut WatchdogState, round: &TimerRound) -> Vec<(Request, Reply)> {
        let (backtraces, classes) = (state.backtraces.take(), std::mem::take(&mut state.classes));
        let has_ruby_answered =
            |request: &Request| request.class.as_ref().map_or(backtraces.is_some(), |name| classes.contains_key(name));
        let due: Vec<_> =
            self.requests.extract_if(.., |(request, at)| has_ruby_answered(request) || *at <= round.now).collect();
        let answer = |(request, _): (Request, Instant)| {
            let backtraces = backtraces.as_ref().filter(|_| request.backtrace);
            let jobs = meant_by(&request, round).map(|job| self.listed(job, backtraces, state, round)).collect();
            let has_class = request.class.as_ref().and_then(|name| classes.get(name)) == Some(&true);
            (request, Reply { jobs, has_class })
        };
        due.into_iter().map(answer).collect()
    }

    fn listed(
        &self,
        job: &RunningJob,
        backtraces: Option<&Backtraces>,
        state: &WatchdogState,
        round: &TimerRound,
    ) -> ListedJob {
        let job_state = match state.escalations.get(&job.token) {
            Some(escalation) if escalation.is_hung => "hung",
            Some(escalation) if escalation.reason == Reason::Cancelled => "cancelled",
            Some(_) => "timed_out",
            None if self.watchdog.is_stuck(job, round.now) => "stuck",
            None => "running",
        };
        let name = job.name();
        ListedJob {
            jid: name.jid,
            class: name.class,
            queue: job.queue.clone(),
            process: self.owner.clone(),
            seconds: (round.now - job.since).as_secs_f64(),
            state: job_state.to_owned(),
            holds_gvl: round.gvl_owner() == Some(job.token),
            backtrace: backtraces.and_then(|backtraces| backtraces.get(&job.token).cloned()),
        }
    }

    fn next_round(&self, state: &WatchdogState, round: &TimerRound) -> Instant {
        let now = round.now;
        let is_busy = !(state.escalations.is_empty() && state.orders.is_empty() && self.requests.is_empty());
        let has_connection = self.connection.is_open() || !self.marked_hung.is_empty();
        // The timer is not told when a job starts. But none that starts from now on is stuck before this.
        let starts = round.jobs.iter().filter(|job| !self.reported_stuck.contains(&job.token)).map(|job| job.since);
        let first_start = starts.fold(now, Instant::min);
        let stuck = self.watchdog.stuck_after.map(|stuck_after| (first_start + stuck_after).max(now + TICK));
        let cancellations = self.recorded_cancellations.values().min().copied();
        let others = [is_busy.then_some(now + TICK), has_connection.then_some(now + ORDER_WAIT), stuck, cancellations];
        state.deadlines.values().copied().chain(others.into_iter().flatten()).fold(now + LONGEST_SLEEP, Instant::min)
    }

    /// A failure is tried again in the next round.
    fn mark_hung(&mut self, hung: BTreeSet<u64>) {
        if hung == self.marked_hung {
            return;
        }
        let tokens = hung.iter().map(u64::to_string).collect::<Vec<_>>().join(" ");
        let arguments = args! { working: keys::working(&self.owner), tokens };
        if self.connection.run(|redis| scripts::running::MARK_HUNG.invoke::<()>(redis, &arguments)).is_ok() {
            self.marked_hung = hung;
        }
    }

    /// An answer that cannot be sent is dropped. The asker then names this worker as one that did not answer.
    fn send(&mut self, answers: &[(Request, Reply)], as_of: Instant) {
        if answers.is_empty() {
            if self.connection_used.elapsed() >= CONNECTION_LIFE {
                self.connection.close();
            }
            return;
        }
        self.connection_used = Instant::now();
        let _ = self.connection.run_repeatable(|redis| {
            answers.iter().try_for_each(|(request, reply)| request.answer(redis, &self.owner, reply, as_of))
        });
    }
}

fn meant_by<'a>(request: &'a Request, round: &'a TimerRound) -> impl Iterator<Item = &'a RunningJob> {
    round.jobs.iter().filter(|job| request.jid.as_ref().is_none_or(|jid| job.has_id(jid)))
}

/// Takes each job that is being stopped a step further. Returns a line for each that has just turned out to be hung.
fn escalate(state: &mut WatchdogState, round: &TimerRound) -> Vec<String> {
    let out_of_time: Vec<_> = state.deadlines.extract_if(|_, deadline| *deadline <= round.now).collect();
    out_of_time.into_iter().for_each(|(token, _)| state.stop(token, Reason::TimedOut, round.now));
    state.escalations.retain(|token, _| round.jobs.iter().any(|job| job.token == *token));

    let mut newly_hung = Vec::new();
    for job in &round.jobs {
        let token = job.token;
        let Some(escalation) = state.escalations.get_mut(&token) else { continue };
        if round.gvl_owner().is_some_and(|owner| owner != token) {
            escalation.excuse(round.now);
        }
        let reason = escalation.reason;
        match escalation.advance(round.now) {
            Some(Action::Order(step)) => state.post(Order::Stop { token, reason, step }),
            Some(Action::DeclareHung) => {
                let cause = if reason == Reason::Cancelled { "was cancelled" } else { "is past its max_runtime" };
                let line = format!("{}. It {cause}, but does not end", round.describe(job));
                let remedy = if supervisor::is_supervised() { "is being replaced" } else { "needs a restart" };
                let message = format!("hung: {line}, so this worker {remedy}");
                state.post(Order::Report { token, is_error: true, message });
                newly_hung.push(line);
            }
            None => {}
        }
    }
    newly_hung
}

fn take_reports_if_stalled(state: &mut WatchdogState, round: &TimerRound) -> Vec<String> {
    let reports = state.orders.extract_if(.., |order| round.is_ruby_stalled && matches!(order, Order::Report { .. }));
    reports.filter_map(|order| if let Order::Report { message, .. } = order { Some(message) } else { None }).collect()
}
