//! The batches of due entries that are with Ruby: keeps them claimed, and commits what Ruby makes of them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::RubyHandoff;
use super::due_set::{DueSet, Entry};
use super::ruby_handoff::{MOST_BATCHES, Reply};
use crate::core::runtime::{Waker, clock};
use crate::core::store::Socket;

const LAST_REPLY_WAIT: Duration = Duration::from_secs(1);

struct Claim {
    set: DueSet,
    entries: Vec<Entry>,
    /// More than one while a renewal may or may not have landed.
    scores: RangeInclusive<f64>,
    renewed: Instant,
    /// False once another poller may have taken its entries, or we may have committed them already.
    is_exclusive: bool,
}

pub(super) struct Claims {
    handoff: Arc<RubyHandoff>,
    renewal_interval: Duration,
    /// Oldest first.
    open: VecDeque<Claim>,
    /// Ruby's reply to the oldest, until Redis has it.
    reply: Option<Reply>,
}

impl Claims {
    pub fn new(handoff: &Arc<RubyHandoff>, lease: Duration) -> Self {
        Self { handoff: Arc::clone(handoff), renewal_interval: lease / 4, open: VecDeque::new(), reply: None }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < MOST_BATCHES
    }

    /// Sends entries that now have this score to Ruby.
    pub fn add(&mut self, set: DueSet, entries: Vec<Entry>, score: f64) {
        if !entries.is_empty() {
            self.handoff.send(entries.clone());
            self.open.push_back(Claim {
                set,
                entries,
                scores: score..=score,
                renewed: Instant::now(),
                is_exclusive: true,
            });
        }
    }

    /// Sleeps until Ruby replies, or the claims need renewing.
    pub fn await_reply(&mut self, waker: &Waker) {
        if self.reply.is_none() {
            self.reply = self.handoff.reply(waker, self.renewal_interval);
        }
    }

    /// Commits Ruby's reply, if there is one, and keeps the other claims alive. Returns the error of a refused push.
    pub fn tend(&mut self, redis: &mut Socket) -> RedisResult<Option<String>> {
        let refusal = self.commit(redis)?;
        for claim in self.open.iter_mut().filter(|claim| claim.renewed.elapsed() >= self.renewal_interval) {
            let score = claim.set.claim_score();
            claim.scores = *claim.scores.start()..=score;
            claim.set.rescore(redis, &claim.entries, claim.scores.clone(), score)?;
            claim.is_exclusive &= clock::now() < *claim.scores.start();
            (claim.scores, claim.renewed) = (score..=score, Instant::now());
        }
        Ok(refusal)
    }

    /// At quiet: commits what Ruby finishes within a second, and lets the rest come due for another process.
    pub fn give_up(&mut self, redis: &mut Socket) -> RedisResult<()> {
        let begun = self.open.len().saturating_sub(self.handoff.recall());
        self.open.split_off(begun).iter().try_for_each(|claim| claim.release(redis, 0))?;
        while !self.open.is_empty() {
            self.reply = self.reply.take().or_else(|| self.handoff.reply(&Waker::default(), LAST_REPLY_WAIT));
            let Some(reply) = &self.reply else { break };
            self.open[0].release(redis, reply.pushed.len())?;
            self.commit(redis)?;
        }
        Ok(())
    }

    fn commit(&mut self, redis: &mut Socket) -> RedisResult<Option<String>> {
        let Some((claim, reply)) = self.open.front_mut().zip(self.reply.as_ref()) else { return Ok(None) };
        // An entry without writes keeps its claim's score, and so is tried again after a lease.
        let moves =
            claim.entries.iter().zip(&reply.pushed).filter_map(|(entry, writes)| Some((entry, writes.as_deref()?)));
        let exclusive_until = std::mem::take(&mut claim.is_exclusive).then_some(*claim.scores.start());
        let refusal = claim.set.commit(redis, moves, *claim.scores.end(), exclusive_until)?;
        // Ruby listens only if it has handlers to call.
        let _ = reply.committed.try_send(());
        self.reply = None;
        self.open.pop_front();
        Ok(refusal)
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.handoff.close();
    }
}

impl Claim {
    /// Makes the entries from this position on due again.
    fn release(&self, redis: &mut Socket, from: usize) -> RedisResult<()> {
        let entries = self.entries.get(from..).unwrap_or_default();
        self.set.rescore(redis, entries, self.scores.clone(), clock::now()).map(drop)
    }
}
