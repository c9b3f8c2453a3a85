//! What the fetcher is told of limits and waiting jobs, and what it tells the classifier.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Fetcher;
use crate::core::runtime::Waker;
use crate::core::working_set::QueueId;
use crate::features::limits::{Rule, Rules};

const IDLE_WAIT: Duration = Duration::from_secs(10);

impl Fetcher {
    /// Takes limits and fair classes that Ruby has loaded, beside those that it has told of before.
    pub fn add_rules(&self, rules: &Rules) {
        let mut state = self.state.lock();
        state.wait_lists.rules.add(rules);
        state.wait_lists.in_use |= state.wait_lists.has_classes();
    }

    pub(crate) fn rules_after(&self, count: usize) -> Vec<Rule> {
        self.state.lock().wait_lists.rules.after(count)
    }

    /// Whether this process moves jobs from their queues to wait lists.
    pub(crate) fn diverts_jobs(&self) -> bool {
        let state = self.state.lock();
        state.wait_lists.has_classes() && !state.capsules.is_empty() && !state.quiet
    }

    /// These queues have waiting jobs. That may be news to a process that has not loaded their classes, and a look at
    /// them also makes up for a lost announcement.
    pub(crate) fn note_waiting_queues(&self, names: &[Vec<u8>]) {
        let queues: Vec<_> = names.iter().filter_map(|name| self.queues.id(str::from_utf8(name).ok()?)).collect();
        let mut state = self.state.lock();
        if !queues.is_empty() {
            state.wait_lists.note_need(Instant::now());
        }
        state.mark_non_empty(queues, Instant::now());
    }

    pub(crate) fn queue_name(&self, queue: QueueId) -> &str {
        self.queues.name(queue)
    }

    /// Sleeps until a queue has jobs to classify, some seconds pass or the waker is interrupted.
    pub(crate) fn await_unclassified(&self, waker: &Waker) -> Option<QueueId> {
        let (mut state, deadline) = (self.state.lock(), Instant::now() + IDLE_WAIT);
        state.wait_lists.classifier = Some(waker.clone());
        while !waker.interrupted() && Instant::now() < deadline {
            let now = Instant::now();
            match state.next_unclassified(now) {
                Ok(queue) => return Some(queue),
                Err(wait) => MutexGuard::unlocked(&mut state, || waker.wait_until(now + wait.min(IDLE_WAIT))),
            }
        }
        None
    }

    /// Has the classifier look at the queue after this long, unless it is to do so sooner.
    pub(crate) fn classify_after(&self, queue: QueueId, wait: Duration) {
        self.state.lock().wait_lists.unclassified.entry(queue).or_insert(Instant::now() + wait);
    }

    pub(crate) fn note_classified(&self, queue: QueueId, has_more: bool) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        // A fetch follows, and says so if jobs have been diverted since.
        state.wait_lists.unclassified.remove(&queue);
        state.wait_lists.unclassified.extend(has_more.then_some((queue, now)));
        state.note_own_wait_list_work(queue, now);
    }
}
