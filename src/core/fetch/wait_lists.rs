//! What the fetcher knows of the wait lists, and of the jobs that it has from them. It does no I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::state::State;
use crate::core::runtime::Waker;
use crate::core::working_set::{FromWaitLists, QueueId, Ticket};
use crate::features::limits::RuleLog;

#[derive(Default)]
pub(super) struct WaitLists {
    /// Whether a fetch looks at them. That takes a longer script, so it ends once they are not needed.
    pub in_use: bool,
    last_needed: Option<Instant>,
    pub rules: RuleLog,
    /// A class is paused, or has held jobs in this process's queues.
    pub has_held_classes: bool,
    /// By token, the wait list of each job that holds slots.
    holds: HashMap<u64, String>,
    /// When a rate next has room in each queue.
    due: BTreeMap<QueueId, Instant>,
    /// When the classifier is next to look at each queue.
    pub unclassified: BTreeMap<QueueId, Instant>,
    pub classifier: Option<Waker>,
}

impl WaitLists {
    /// This process diverts jobs from their queues.
    pub fn has_classes(&self) -> bool {
        self.rules.count() > 0
    }

    pub fn note_need(&mut self, now: Instant) {
        (self.in_use, self.last_needed) = (true, Some(now));
    }

    /// Several times in each lease, a process hears which queues have waiting jobs. So a lease's silence means none.
    fn review_use(&mut self, lease: Duration, now: Instant) {
        if self.has_classes() || self.has_held_classes || !self.holds.is_empty() {
            self.note_need(now);
        } else if self.last_needed.is_some_and(|at| now > at + lease) {
            *self = Self { classifier: self.classifier.take(), ..Self::default() };
        }
    }

    pub fn of_job(&self, token: u64) -> Option<&str> {
        self.holds.get(&token).map(String::as_str)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.values().min().copied()
    }
}

impl State {
    pub fn review_use_of_wait_lists(&mut self, lease: Duration, now: Instant) {
        self.wait_lists.review_use(lease, now);
        if !self.wait_lists.in_use {
            self.queue_states.iter_mut().for_each(|queue| queue.has_ready_wait_list = false);
        }
    }

    pub fn add_hold(&mut self, ticket: Ticket, list: String) {
        self.wait_lists.note_need(Instant::now());
        if self.wait_lists.holds.insert(ticket.token, list).is_none() {
            self.queue_states[ticket.queue].holding += 1;
        }
    }

    /// False for a job that holds no slots.
    pub fn remove_hold(&mut self, ticket: Ticket) -> bool {
        let held = self.wait_lists.in_use && self.wait_lists.holds.remove(&ticket.token).is_some();
        self.queue_states[ticket.queue].holding -= usize::from(held);
        held
    }

    pub fn note_wait_lists(&mut self, queue: QueueId, found: FromWaitLists, now: Instant) {
        found.taken.into_iter().for_each(|(ticket, list)| self.add_hold(ticket, list));
        self.queue_states[queue].has_ready_wait_list = found.has_ready;
        match found.due_in {
            Some(due_in) => self.wait_lists.due.insert(queue, now + due_in),
            None => self.wait_lists.due.remove(&queue),
        };
        if found.has_unclassified {
            // A classifier that has found another at work keeps to its pause, unless these jobs are new.
            let at = self.wait_lists.unclassified.entry(queue).or_insert(now);
            *at = if found.awaits_classifier { now } else { *at };
            self.wait_lists.classifier.iter().for_each(Waker::wake);
        }
    }

    /// This process has itself freed a slot or filled a wait list, so a fetch is no race that it could lose.
    pub fn note_own_wait_list_work(&mut self, queue: QueueId, now: Instant) {
        self.wait_lists.note_need(now);
        for capsule in self.capsules.iter_mut().filter(|capsule| capsule.serves(queue)) {
            capsule.peers.note_woken();
            capsule.peers.resume_at = now;
        }
        self.mark_non_empty([queue], now);
        self.look_again(now);
    }

    /// Every process knows when a rate has room, so those that stand by stay so.
    pub fn note_due_rates(&mut self, now: Instant) {
        let due: Vec<_> = self.wait_lists.due.extract_if(.., |_, at| *at <= now).map(|(queue, _)| queue).collect();
        for queue in due {
            let serving = self.capsules.iter_mut().filter(|capsule| capsule.serves(queue));
            serving.for_each(|capsule| capsule.peers.resume_at = now);
            self.mark_non_empty([queue], now);
        }
    }

    /// The queue that has waited longest for the classifier, or else how long until one is to be looked at.
    pub fn next_unclassified(&mut self, now: Instant) -> Result<QueueId, Duration> {
        let (quiet, states) = (self.quiet, &self.queue_states);
        self.wait_lists.unclassified.retain(|queue, _| !quiet && !states[*queue].paused);
        match self.wait_lists.unclassified.iter().min_by_key(|(_, at)| **at) {
            Some((&queue, &at)) if at <= now => {
                self.wait_lists.unclassified.remove(&queue);
                Ok(queue)
            }
            later => Err(later.map_or(Duration::MAX, |(_, at)| *at - now)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_lists_go_out_of_use_a_lease_after_their_last_need() {
        let (start, lease) = (Instant::now(), Duration::from_secs(30));
        let mut lists = WaitLists { has_held_classes: true, ..WaitLists::default() };
        let in_use_after = |lists: &mut WaitLists, seconds| {
            lists.review_use(lease, start + Duration::from_secs(seconds));
            lists.in_use
        };
        assert!(in_use_after(&mut lists, 100));
        lists.has_held_classes = false;
        assert!(in_use_after(&mut lists, 129));
        lists.holds.insert(1, "*".into());
        assert!(in_use_after(&mut lists, 200));
        lists.holds.clear();
        assert!(!in_use_after(&mut lists, 231));
    }
}
