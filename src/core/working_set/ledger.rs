//! Follows each fetched job from running to settled, once. It does no I/O.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::{Effect, Effects, Settlement, Start, StartReply, Ticket};
use crate::core::runtime::gvl::NativeThread;

/// Far more than can end between a replica's promotion and the move to it, as no such job starts meanwhile.
const MOST_REMEMBERED: usize = 1024;

/// A job that a thread has taken.
pub(crate) struct Run {
    pub ticket: Ticket,
    pub capsule: usize,
    pub thread: NativeThread,
    pub since: Instant,
    /// Kept so that the job can be restored, should Redis lose it. `None` once a peer has recovered it.
    pub payload: Option<Arc<Vec<u8>>>,
    /// Redis had lost it, so nothing proves that no other process has a copy.
    pub is_restored: bool,
    /// Sent again with each renewal of the lease.
    pub renewal: Option<Box<Effect>>,
}

/// Every job that Redis has for this process, but those that no thread has taken yet.
#[derive(Default)]
pub(crate) struct Ledger {
    running: HashMap<u64, Run>,
    /// A settlement stays until Redis confirms it, so that a lost reply loses nothing.
    outbox: Vec<Settlement>,
    /// How many of the outbox's first entries Redis may have applied, though it has not said so.
    in_doubt: usize,
    confirmed: u64,
    /// Settlements that their destination refused, to be sent again later.
    refused: Vec<Settlement>,
    /// How many refused ones are back in the outbox.
    resent: usize,
    starts: Vec<Start>,
    start_replies: HashMap<u64, StartReply>,
    /// The running jobs whose settlement is to be remembered, and the latest of those settlements.
    to_remember: HashSet<u64>,
    remembered: VecDeque<Settlement>,
}

impl Ledger {
    pub fn add(&mut self, run: Run) {
        self.running.insert(run.ticket.token, run);
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.running.values()
    }

    pub fn run_mut(&mut self, token: u64) -> Option<&mut Run> {
        self.running.get_mut(&token)
    }

    /// Ends a running job. A second call for the same token finds nothing, and does nothing.
    pub fn settle(&mut self, token: u64, effects: Effects) -> Option<Run> {
        let mut run = self.running.remove(&token)?;
        if !self.start_replies.is_empty() {
            self.start_replies.remove(&token);
        }
        let settlement = Settlement::new(Some(run.ticket), effects, run.payload.take());
        if !self.to_remember.is_empty() && self.to_remember.remove(&token) {
            self.remembered.truncate(MOST_REMEMBERED - 1);
            self.remembered.push_front(Settlement { payload: None, ..settlement.clone() });
        }
        self.post(settlement);
        Some(run)
    }

    /// A failover can undo a settlement that Redis has confirmed. This job's is then sent again, where another job would
    /// go back to its queue.
    pub fn remember_settlement(&mut self, token: u64) {
        if self.running.contains_key(&token) {
            self.to_remember.insert(token);
        }
    }

    pub fn post(&mut self, settlement: Settlement) {
        self.outbox.push(settlement);
    }

    pub fn post_start(&mut self, start: Start) {
        self.starts.push(start);
    }

    /// False too for a job that has been settled, which gets no reply.
    pub fn awaits_start_reply(&self, token: u64) -> bool {
        self.running.contains_key(&token) && !self.start_replies.contains_key(&token)
    }

    pub fn take_start_reply(&mut self, token: u64) -> Option<StartReply> {
        self.start_replies.remove(&token)
    }

    /// Everything that Redis has yet to confirm, to be sent now.
    pub fn unconfirmed(&self) -> (Vec<Settlement>, Vec<Start>) {
        (self.outbox.clone(), self.starts.clone())
    }

    pub fn unconfirmed_count(&self) -> usize {
        self.outbox.len()
    }

    /// The first `count` settlements were sent, and no reply came.
    pub fn doubt(&mut self, count: usize) {
        self.in_doubt = self.in_doubt.max(count);
    }

    /// Redis has dealt with the first `count` settlements, and with the first starts.
    pub fn confirm(&mut self, count: usize, refused: &[u64], start_replies: Vec<StartReply>) {
        let is_refused = |settlement: &Settlement| settlement.token().is_some_and(|token| refused.contains(&token));
        self.refused.extend(self.outbox.drain(..count).filter(is_refused));
        self.confirmed += count as u64;
        // Every exchange sends the whole outbox, so this reply covers all that was in doubt or sent again.
        (self.in_doubt, self.resent) = (0, 0);
        for (start, reply) in self.starts.drain(..start_replies.len()).zip(start_replies) {
            if self.running.contains_key(&start.ticket.token) {
                self.start_replies.insert(start.ticket.token, reply);
            }
        }
    }

    /// A mark that [`Self::has_confirmed`] passes once Redis has dealt with every settlement posted so far.
    pub fn mark(&self) -> u64 {
        self.confirmed + self.outbox.len() as u64
    }

    pub fn has_confirmed(&self, mark: u64) -> bool {
        self.confirmed >= mark
    }

    /// Whether the job has ended here, and Redis has yet to accept that.
    pub fn is_unsettled(&self, token: u64) -> bool {
        self.outbox.iter().chain(&self.refused).any(|settlement| settlement.token() == Some(token))
    }

    pub fn resend_refused(&mut self) {
        self.resent += self.refused.len();
        self.outbox.append(&mut self.refused);
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn refused(&self) -> usize {
        self.refused.len() + self.resent
    }

    /// Returns the jobs that Redis has and no thread here has seen, because the reply to their fetch was lost.
    /// Every buffered job must be in the outbox by now.
    pub fn return_unknown(&mut self, in_redis: &[Ticket]) {
        let settled: HashSet<_> = self.outbox.iter().chain(&self.refused).filter_map(Settlement::token).collect();
        for ticket in in_redis {
            if !settled.contains(&ticket.token) && !self.running.contains_key(&ticket.token) {
                let undone = self.remembered.iter().find(|earlier| earlier.ticket == Some(*ticket));
                self.post(undone.cloned().unwrap_or_else(|| Settlement::unstarted(*ticket)));
            }
        }
    }

    /// The jobs whose settlement would do nothing, because Redis no longer has them. While the working set itself
    /// survived, one whose settlement is in doubt is gone because that was applied.
    pub fn missing(&self, in_redis: &[Ticket], working_set_survived: bool) -> Vec<(Ticket, Arc<Vec<u8>>)> {
        let present: HashSet<_> = in_redis.iter().collect();
        let unapplied =
            self.outbox.iter().skip(if working_set_survived { self.in_doubt } else { 0 }).chain(&self.refused);
        let settled = unapplied.filter_map(|settlement| settlement.ticket.zip(settlement.payload.clone()));
        let running = self.running.values().filter_map(|run| Some((run.ticket, run.payload.clone()?)));
        running.chain(settled).filter(|(ticket, _)| !present.contains(ticket)).collect()
    }

    /// A peer has recovered this job, so it must never be restored.
    pub fn disown(&mut self, token: u64) {
        let settlements = self.outbox.iter_mut().chain(&mut self.refused);
        settlements.filter(|settlement| settlement.token() == Some(token)).for_each(|settled| settled.payload = None);
        self.running.entry(token).and_modify(|run| run.payload = None);
    }
}

#[cfg(test)]
mod tests;
