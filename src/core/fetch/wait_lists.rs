//! Wait lists: the one feature that the core knows of.
//!
//! A job that needs slots waits in a list beside its queue. Whether it gets them must be decided in the step that takes
//! it, or a worker would fetch jobs that it cannot start. So the fetch script reads those lists, and the fetcher knows
//! which of them have a job to give, and which of its jobs have a grant of slots. What the slots mean, and which list a
//! job belongs in, it leaves to a [`Sorter`].

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use redis::RedisResult;

use super::state::FetchState;
use super::{Fetcher, StartStep};
use crate::core::store::Socket;
use crate::core::working_set::{Destination, Effect, Effects, FromWaitLists, Part, QueueId, Start, Ticket};

/// The kind of a start's condition that asks for a list's slots.
const SLOTS: &str = "slots";

/// Sorts into wait lists the jobs that a fetch has diverted from their queue. The fetch thread calls it.
pub(crate) trait Sorter: Send {
    /// Writes what Redis lacks of the rules by which scripts divert jobs. Returns their key, if it wrote any.
    fn write_rules(&mut self, redis: &mut Socket) -> RedisResult<Option<&str>>;

    /// Redis may have lost the rules.
    fn start_over(&mut self);

    /// The queue has diverted jobs. They are `awaited` if a fetch came short for them.
    fn note_unsorted(&self, queue: QueueId, is_awaited: bool);
}

#[derive(Default)]
pub(super) struct WaitLists {
    /// Whether a fetch looks at them. That takes a longer script, so it ends once they are not needed.
    pub in_use: bool,
    last_needed: Option<Instant>,
    /// This process has rules by which it diverts jobs from their queues.
    pub diverts: bool,
    /// A class is paused, or has held jobs in this process's queues.
    has_held_classes: bool,
    /// By token, the wait list of each job that has a grant.
    grants: HashMap<u64, String>,
    /// When a list that waits for time to pass next has a job to give, in each queue.
    due: BTreeMap<QueueId, Instant>,
}

impl WaitLists {
    /// The kind of the destination that is the back of a wait list.
    pub const DESTINATION: &str = "wait_list";

    fn note_need(&mut self, now: Instant) {
        (self.in_use, self.last_needed) = (true, Some(now));
    }

    /// Several times in each lease, a process hears which queues have waiting jobs. So a lease's silence means none.
    fn review_use(&mut self, lease: Duration, now: Instant) {
        if self.diverts || self.has_held_classes || !self.grants.is_empty() {
            self.note_need(now);
        } else if self.last_needed.is_some_and(|at| now > at + lease) {
            *self = Self::default();
        }
    }

    pub fn list_granted_to(&self, token: u64) -> Option<String> {
        self.grants.get(&token).cloned()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.values().min().copied()
    }
}

impl FetchState {
    pub fn review_use_of_wait_lists(&mut self, lease: Duration, now: Instant) {
        self.wait_lists.review_use(lease, now);
        if !self.wait_lists.in_use {
            self.queue_states.iter_mut().for_each(|queue| queue.has_ready_wait_list = false);
        }
    }

    fn add_grant(&mut self, ticket: Ticket, list: String) {
        self.wait_lists.note_need(Instant::now());
        if self.wait_lists.grants.insert(ticket.token, list).is_none() {
            self.queue_states[ticket.queue].granted += 1;
        }
    }

    /// A plain ack frees no slot, and the job may be interrupted before Redis answers. So it counts as granted at once.
    pub fn expect_grant(&mut self, start: &Start) {
        if let Some(Effect { kind: SLOTS, first, .. }) = &start.condition {
            self.add_grant(start.ticket, String::from_utf8_lossy(first).into_owned());
        }
    }

    /// False for a job that has none.
    pub fn end_grant(&mut self, ticket: Ticket) -> bool {
        let had_one = self.wait_lists.in_use && self.wait_lists.grants.remove(&ticket.token).is_some();
        self.queue_states[ticket.queue].granted -= usize::from(had_one);
        had_one
    }

    /// Returns the time to charge to the job's list, if it had a grant.
    pub fn end_grant_of_run(&mut self, token: u64, effects: &Effects, now: Instant) -> Option<Duration> {
        let (ticket, since) = self.ledger.run_mut(token).map(|run| (run.ticket, run.since))?;
        // Lists take turns by that time. A job that only moves on to its right list has not run, and is not charged.
        let moves_on = matches!(effects.destination, Some(Destination::Other(WaitLists::DESTINATION, ..)));
        self.end_grant(ticket).then(|| if moves_on { Duration::ZERO } else { now - since })
    }

    pub fn note_wait_lists(&mut self, queue: QueueId, found: FromWaitLists, now: Instant) {
        found.taken.into_iter().for_each(|(ticket, list)| self.add_grant(ticket, list));
        self.queue_states[queue].has_ready_wait_list = found.has_ready;
        match found.due_in {
            Some(due_in) => self.wait_lists.due.insert(queue, now + due_in),
            None => self.wait_lists.due.remove(&queue),
        };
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

    /// Every process knows when a list is due, so the listening ones fetch then, and those that stand by need no waking.
    pub fn note_due_wait_lists(&mut self, now: Instant) {
        let due: Vec<_> = self.wait_lists.due.extract_if(.., |_, at| *at <= now).map(|(queue, _)| queue).collect();
        for queue in due {
            let serving = self.capsules.iter_mut().filter(|capsule| capsule.serves(queue));
            serving.for_each(|capsule| capsule.peers.resume_at = now);
            self.mark_non_empty([queue], now);
        }
    }
}

/// The fetcher's side of the wait lists, for the feature that fills them.
pub struct WaitListAccess<'a>(pub &'a Fetcher);

impl WaitListAccess<'_> {
    /// The wait list whose slots the job has.
    pub fn list_of(&self, token: u64) -> Option<String> {
        self.0.state.lock().wait_lists.list_granted_to(token)
    }

    /// Asks for the slots of a list that the job did not come through.
    pub fn step_for_slots(list: String) -> StartStep {
        StartStep { condition: Some(Effect::new(SLOTS, list, "")), ..StartStep::default() }
    }

    pub(crate) fn destination(list: Vec<u8>) -> Part {
        Part::Destination(Destination::Other(WaitLists::DESTINATION, 0.0, list))
    }

    /// Sends at once, without waiting, an effect whose value is the field of a job that goes on running.
    pub(crate) fn send_about(&self, token: u64, kind: &'static str) {
        let (now, mut state) = (Instant::now(), self.0.state.lock());
        let Some(ticket) = state.ledger.run_mut(token).map(|run| run.ticket) else { return };
        let effect = Effect::new(kind, ticket.field(&self.0.queues, &mut String::new()), "");
        state.post_effects(Part::Effect(effect).into(), now);
        state.flush_by(now);
    }

    /// The [`Sorter`] has rules from now on.
    pub(crate) fn begin_diverting(&self) {
        let lists = &mut self.0.state.lock().wait_lists;
        (lists.diverts, lists.in_use) = (true, true);
    }

    /// False while the queue is paused, or the process is quiet.
    pub(crate) fn is_served(&self, queue: QueueId) -> bool {
        let state = self.0.state.lock();
        !state.quiet && !state.queue_states[queue].paused
    }

    pub(crate) fn note_sorted(&self, queue: QueueId) {
        self.0.state.lock().note_own_wait_list_work(queue, Instant::now());
    }

    /// These queues have waiting jobs. That may be news to a process that has not loaded their classes, and a look at
    /// them also makes up for a lost announcement.
    pub(crate) fn note_waiting(&self, names: &[Vec<u8>]) {
        let queues: Vec<_> = names.iter().filter_map(|name| self.0.queues.id(str::from_utf8(name).ok()?)).collect();
        if !queues.is_empty() {
            let mut state = self.0.state.lock();
            state.wait_lists.note_need(Instant::now());
            state.mark_non_empty(queues, Instant::now());
        }
    }

    /// The script that reads wait lists also holds a paused class's jobs, so it is used while any class is paused, or
    /// `resumed` queues have jobs that were held.
    pub(crate) fn note_paused_classes(&self, any: bool, has_new: bool, resumed: Vec<QueueId>) {
        let (now, mut state) = (Instant::now(), self.0.state.lock());
        state.wait_lists.has_held_classes = any || !resumed.is_empty();
        state.review_use_of_wait_lists(self.0.lease, now);
        if has_new {
            // A buffered job's class is not known here, so all go back, for the next fetch to sort.
            state.give_back(|_| true, now);
        }
        state.mark_non_empty(resumed, now);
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
        lists.grants.insert(1, "*".into());
        assert!(in_use_after(&mut lists, 200));
        lists.grants.clear();
        assert!(!in_use_after(&mut lists, 231));
    }
}
