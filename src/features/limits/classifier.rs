//! Hands unclassified jobs to a Ruby thread, which runs their key blocks, and moves them to the wait lists it names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Limits, RuleWriter};
use crate::core::fetch::{Fetcher, WaitListAccess};
use crate::core::runtime::Waker;
use crate::core::store::{Argument, Connection, Store, args, scripts};
use crate::core::working_set::QueueId;

/// Whoever has the claim goes on until no job is left. Others only look whether it has died.
const RETRY_AFTER: Duration = Duration::from_millis(250);

const IDLE_WAIT: Duration = Duration::from_secs(10);

/// The queues that have jobs to classify.
#[derive(Default)]
pub(super) struct Unclassified {
    /// When the classifier is next to look at each.
    due: Mutex<BTreeMap<QueueId, Instant>>,
    classifier: Mutex<Option<Waker>>,
}

impl Unclassified {
    /// A classifier that has found another at work keeps to its pause, unless a fetch awaits these jobs.
    pub fn note(&self, queue: QueueId, is_awaited: bool) {
        let now = Instant::now();
        self.due.lock().entry(queue).and_modify(|at| *at = if is_awaited { now } else { *at }).or_insert(now);
        self.classifier.lock().iter().for_each(Waker::wake);
    }

    /// Sleeps until a queue is due, some seconds pass or the waker is interrupted.
    fn next(&self, fetcher: &Fetcher, waker: &Waker) -> Option<QueueId> {
        let deadline = Instant::now() + IDLE_WAIT;
        *self.classifier.lock() = Some(waker.clone());
        while !waker.interrupted() && Instant::now() < deadline {
            let mut due = self.due.lock();
            due.retain(|queue, _| WaitListAccess(fetcher).is_served(*queue));
            let first = due.iter().map(|(queue, at)| (*at, *queue)).min();
            if let Some((_, queue)) = first.filter(|(at, _)| *at <= Instant::now()) {
                due.remove(&queue);
                return Some(queue);
            }
            drop(due);
            waker.wait_until(first.map_or(deadline, |(at, _)| at));
        }
        None
    }
}

/// Used by one thread, which calls [`Self::next_batch`] and [`Self::commit`] in turn.
pub struct Classifier {
    fetcher: Arc<Fetcher>,
    limits: Arc<Limits>,
    connection: Mutex<Connection>,
    claim: Mutex<Option<(QueueId, u64)>>,
    rules: Mutex<RuleWriter>,
}

impl Classifier {
    pub(crate) fn new(fetcher: &Arc<Fetcher>, limits: &Arc<Limits>, store: &Arc<Store>, owner: &str) -> Self {
        let connection = Mutex::new(Connection::new(Some("classifier"), store));
        Self {
            fetcher: Arc::clone(fetcher),
            limits: Arc::clone(limits),
            connection,
            claim: Mutex::default(),
            rules: Mutex::new(RuleWriter::new(owner)),
        }
    }

    /// Waits a while for jobs to classify. They stay in Redis meanwhile, so nothing is lost if no commit follows.
    pub fn next_batch(&self, waker: &Waker) -> Vec<Vec<u8>> {
        let Some(queue) = self.limits.unclassified.next(&self.fetcher, waker) else { return Vec::new() };
        let claim = rand::random();
        *self.claim.lock() = Some((queue, claim));
        let payloads: Option<Vec<_>> = self.call(queue, claim, None).flatten();
        // The jobs of a batch that Ruby never commits must be tried again too.
        if payloads.as_ref().is_none_or(|payloads| !payloads.is_empty()) {
            self.limits.unclassified.due.lock().entry(queue).or_insert(Instant::now() + RETRY_AFTER);
        }
        payloads.unwrap_or_default()
    }

    /// The name of the queue that the last batch is from, until its commit.
    pub fn queue(&self) -> Option<String> {
        self.claim.lock().map(|(queue, _)| self.fetcher.queues.name(queue).to_owned())
    }

    /// Takes the wait lists of the batch's first jobs. The others come again.
    pub fn commit(&self, lists: &[String]) {
        let Some((queue, claim)) = self.claim.lock().take() else { return };
        if let Some(has_more) = self.call::<bool>(queue, claim, Some(lists)) {
            let mut due = self.limits.unclassified.due.lock();
            // A fetch follows, and says so if jobs have been diverted since.
            due.remove(&queue);
            due.extend(has_more.then(|| (queue, Instant::now())));
            WaitListAccess(&self.fetcher).note_sorted(queue);
        }
    }

    /// Commits the lists or, without any, claims. The connection reports a failure.
    fn call<T: redis::FromRedisValue>(&self, queue: QueueId, claim: u64, lists: Option<&[String]>) -> Option<T> {
        let (name, mut rules) = (self.fetcher.queues.name(queue), self.rules.lock());
        let mut connection = self.connection.lock();
        // A class that was loaded for this batch may be news to the fetch thread too.
        connection.run_repeatable(|redis| rules.catch_up(redis, &self.limits.rules)).ok()?;
        let (script, arguments) = match lists.map(Argument::list) {
            Some(lists) => {
                (&scripts::limits::COMMIT_CLASSIFIED, args! { queue: name, claim, rules: rules.key(), lists })
            }
            None => (&scripts::limits::CLAIM_UNCLASSIFIED, args! { queue: name, claim, rules: rules.key() }),
        };
        connection.run_repeatable(|redis| script.invoke(redis, &arguments)).ok()
    }
}
