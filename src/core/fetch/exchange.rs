//! Plans the fetch thread's next round trip, and takes in its reply. It does no I/O.

use std::time::Instant;

use super::capsule_buffer::{Conditions, Fetch};
use super::reserve;
use super::state::FetchState;
use crate::core::working_set::{Fetched, Left, QueueId, Replies, Settlement, Start};

/// While Redis refuses this many settlements, no more jobs are fetched, since they would only join them.
const MOST_REFUSED: usize = 1000;

/// One round trip's work. It serves every capsule, so that a distant Redis does not make them take turns.
pub(super) struct Exchange {
    pub settlements: Vec<Settlement>,
    pub starts: Vec<Start>,
    /// Each with its capsule.
    pub fetches: Vec<(usize, Fetch)>,
}

pub(super) enum NextMove {
    Send(Exchange),
    SleepUntil(Instant),
}

impl FetchState {
    /// What the fetch thread does next. It sleeps no longer than until `wake_by`.
    pub fn plan(&mut self, conditions: Conditions, wake_by: Instant) -> NextMove {
        let now = conditions.now;
        self.fetch_loop_wakes = None;
        self.return_overdue(now);
        self.note_due_wait_lists(now);
        let fetches = self.plan_fetches(conditions);
        if !fetches.is_empty() || self.flush_at.is_some_and(|at| at <= now) {
            return NextMove::Send(self.exchange(fetches));
        }
        let of_capsules = self.capsules.iter().filter_map(|capsule| capsule.next_change(now));
        let others = [self.flush_at, self.quarantine.next_change(now), self.wait_lists.next_due()];
        let wake_at = of_capsules.chain(others.into_iter().flatten()).fold(wake_by, Instant::min);
        self.fetch_loop_wakes = Some(wake_at);
        NextMove::SleepUntil(wake_at)
    }

    pub fn exchange(&mut self, fetches: Vec<(usize, Fetch)>) -> Exchange {
        self.flush_at = None;
        let (settlements, starts) = self.ledger.unconfirmed();
        Exchange { settlements, starts, fetches }
    }

    /// A job that has waited too long for a thread goes back, where an idle process can have it.
    fn return_overdue(&mut self, now: Instant) {
        let mut overdue = self.quarantine.evict(|_| false, now);
        for (position, capsule) in self.capsules.iter_mut().enumerate() {
            let evicted = capsule.buffer.evict_overdue(now);
            if !evicted.is_empty() {
                capsule.pace.hold_off_spares(now);
            }
            overdue.extend(evicted);
            if self.quarantine.has_ready(position, now) {
                capsule.threads.wake_next();
            }
        }
        self.return_unstarted(overdue, now);
    }

    pub fn fetches(&self, now: Instant) -> bool {
        self.takes_work(now) && self.ledger.refused() < MOST_REFUSED && !self.quarantine.is_full()
    }

    fn plan_fetches(&mut self, conditions: Conditions) -> Vec<(usize, Fetch)> {
        if !self.fetches(conditions.now) {
            return Vec::new();
        }
        let mut fetches = Vec::new();
        for (position, capsule) in self.capsules.iter_mut().enumerate() {
            if let Some(mut fetch) = capsule.plan_fetch(self.next_token, &self.queue_states, conditions) {
                if self.wait_lists.in_use {
                    let quotas = capsule.wait_list_quotas(&fetch.request.quotas, &self.queue_states, conditions.now);
                    fetch.request.wait_lists = Some(quotas);
                }
                // Spent even if the reply is lost, since the script may have used them.
                self.next_token += fetch.request.jobs as u64;
                fetches.push((position, fetch));
            }
        }
        // An asked queue counts as empty until the reply says otherwise. Were it marked only then, a wake-up that
        // overtook the reply would be forgotten.
        for (queue, _) in fetches.iter().flat_map(|(_, fetch)| &fetch.request.quotas) {
            self.queue_states[*queue].maybe_non_empty = false;
        }
        fetches
    }

    /// Takes in the reply to an exchange that was sent at `sent`. Returns each queue that has just become unreadable.
    pub fn complete(
        &mut self,
        exchange: Exchange,
        replies: Replies,
        sent: Instant,
        now: Instant,
    ) -> Vec<(QueueId, String)> {
        self.ledger.confirm(exchange.settlements.len(), &replies.settled.refused, replies.starts);
        self.wake_awaiting_redis();

        // Redis does not announce this connection's own pushes. A fetch in the same exchange came after them.
        let was_asked = |queue: &QueueId| replies.fetched.iter().flatten().any(|from_queue| from_queue.queue == *queue);
        let requeued = exchange.settlements.iter().filter_map(Settlement::requeued).map(|ticket| ticket.queue);
        let pushed_to = requeued.chain(replies.settled.pushed_to.iter().copied());
        self.mark_non_empty(pushed_to.filter(|queue| !was_asked(queue)), now);
        let changed: Vec<_> =
            replies.settled.changed_queues.iter().copied().filter(|queue| !was_asked(queue)).collect();

        let mut newly_unreadable = Vec::new();
        for ((capsule, fetch), mut from_queues) in exchange.fetches.into_iter().zip(replies.fetched) {
            newly_unreadable
                .extend(from_queues.iter().filter_map(|from_queue| self.note_what_is_left(from_queue, now)));
            self.capsules[capsule].pace.note_round_trip(now - sent);
            let overtaken = self.capsules[capsule].evict_overtaken(&from_queues);
            self.return_unstarted(overtaken, now);
            let found: Vec<_> =
                from_queues.iter_mut().filter_map(|from| Some((from.queue, from.wait_lists.take()?))).collect();
            self.capsules[capsule].take_in(fetch, from_queues, now);
            for (queue, found) in found {
                if found.awaits_sorter {
                    self.capsules[capsule].peers.await_sorter(now);
                }
                self.note_wait_lists(queue, found, now);
            }
        }
        changed.into_iter().for_each(|queue| self.note_own_wait_list_work(queue, now));
        if self.quiet {
            self.give_back(|_| true, now);
        }
        newly_unreadable
    }

    fn note_what_is_left(&mut self, Fetched { queue, left, .. }: &Fetched, now: Instant) -> Option<(QueueId, String)> {
        let known = &mut self.queue_states[*queue];
        known.has_backlog = left.may_be_more();
        if !matches!(left, Left::Unknown) {
            known.is_flooded = left.count() >= reserve::FLOODED_FROM;
        }
        let was_unreadable = std::mem::replace(&mut known.unreadable, matches!(left, Left::Unreadable(_)));
        match left {
            Left::Unreadable(error) if !was_unreadable => return Some((*queue, error.clone())),
            left if left.may_be_more() => self.mark_non_empty([*queue], now),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests;
