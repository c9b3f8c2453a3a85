//! The batches of due entries that are with Ruby: keeps them claimed, and commits what Ruby makes of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::RubyHandoff;
use super::claim::{Claim, Move, refusal, score_after};
use super::ruby_handoff::{MOST_BATCHES, Reply};
use crate::core::runtime::{Waker, clock};
use crate::core::store::Socket;
use crate::core::store::dead_set::DeadSetLimits;

const LAST_REPLY_WAIT: Duration = Duration::from_secs(1);
const RENEWALS_PER_LEASE: u32 = 4;

struct OpenBatch {
    claim: Claim,
    entries: Vec<Vec<u8>>,
    renewed: Instant,
}

pub(super) struct OpenBatches {
    handoff: Arc<RubyHandoff>,
    /// How long a claim lasts, and how long an entry that cannot be pushed waits for its next try.
    lease: Duration,
    dead_set: DeadSetLimits,
    /// Oldest first.
    open: VecDeque<OpenBatch>,
    /// Ruby's reply to the oldest, until Redis has it.
    reply: Option<Reply>,
}

impl OpenBatches {
    pub fn new(handoff: &Arc<RubyHandoff>, lease: Duration, dead_set: DeadSetLimits) -> Self {
        Self { handoff: Arc::clone(handoff), lease, dead_set, open: VecDeque::new(), reply: None }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < MOST_BATCHES
    }

    /// Sends claimed entries to Ruby.
    pub fn add(&mut self, claim: Claim, entries: Vec<Vec<u8>>) {
        if !entries.is_empty() {
            self.handoff.send(entries.clone());
            self.open.push_back(OpenBatch { claim, entries, renewed: Instant::now() });
        }
    }

    /// Sleeps until Ruby replies, or the claims need renewing.
    pub fn await_reply(&mut self, waker: &Waker) {
        if self.reply.is_none() {
            self.reply = self.handoff.reply(waker, self.lease / RENEWALS_PER_LEASE);
        }
    }

    /// Commits Ruby's reply, if there is one, and keeps the other claims alive. Returns the error of a refused push.
    pub fn tend(&mut self, redis: &mut Socket) -> RedisResult<Option<String>> {
        let refusal = self.commit(redis)?;
        for batch in self.open.iter_mut().filter(|batch| batch.renewed.elapsed() >= self.lease / RENEWALS_PER_LEASE) {
            batch.claim.renew(redis, &batch.entries, self.lease)?;
            batch.renewed = Instant::now();
        }
        Ok(refusal)
    }

    /// At quiet: commits what Ruby finishes within a second, and lets the rest come due for another process.
    pub fn give_up(&mut self, redis: &mut Socket) -> RedisResult<()> {
        let begun = self.open.len().saturating_sub(self.handoff.recall());
        self.open.split_off(begun).iter().try_for_each(|batch| batch.make_due(redis, 0))?;
        while !self.open.is_empty() {
            self.reply = self.reply.take().or_else(|| self.handoff.reply(&Waker::default(), LAST_REPLY_WAIT));
            let Some(reply) = &self.reply else { break };
            self.open[0].make_due(redis, reply.pushed.len())?;
            self.commit(redis)?;
        }
        Ok(())
    }

    fn commit(&mut self, redis: &mut Socket) -> RedisResult<Option<String>> {
        let Some((batch, reply)) = self.open.front_mut().zip(self.reply.as_ref()) else { return Ok(None) };
        let score_if_it_stays = score_after(self.lease);
        let moves = batch.entries.iter().zip(&reply.pushed);
        let moves = moves.map(|(entry, writes)| Move { entry, writes: writes.as_deref(), score_if_it_stays });
        let refusal = refusal(batch.claim.commit(redis, moves, Some(self.dead_set))?);
        // Ruby listens only if it has handlers to call.
        let _ = reply.committed.try_send(());
        self.reply = None;
        self.open.pop_front();
        Ok(refusal)
    }
}

impl Drop for OpenBatches {
    fn drop(&mut self) {
        self.handoff.close();
    }
}

impl OpenBatch {
    /// Makes the entries from this position on due again.
    fn make_due(&self, redis: &mut Socket, from: usize) -> RedisResult<()> {
        let entries = self.entries.get(from..).unwrap_or_default();
        self.claim.rescore(redis, entries, clock::now(), Duration::ZERO).map(drop)
    }
}
