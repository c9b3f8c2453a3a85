//! The jobs that an operator has chosen, and their retry or discard, a page at a time.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::entry::{Failure, group_name};
use super::scan::{Fingerprints, Scan};
use super::{Set, SetCounts};
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::runtime::{Waker, clock};
use crate::core::store::Pool;
use crate::features::schedule::claim::{Claim, Fate, Move};
use crate::features::schedule::{Pushed, SchedulerSettings};

/// After a kill, the claimed entries of the retry set come due this much later.
const CLAIM_LIFE: Duration = Duration::from_secs(10);
/// Each may be the last job of another batch, and a script must stay short.
const DISCARDED_AT_ONCE: usize = 111;
/// Few enough that slow client middleware is through with them well within a claim's life.
const CLAIMED_AT_ONCE: usize = 50;
/// A whole page, for middleware that has been so quick that the round trips would take as long.
const CLAIMED_AT_ONCE_IF_QUICK: usize = 250;
const QUICK_PER_JOB: Duration = Duration::from_millis(1);
const PAUSE_FOR_CLAIMS: Duration = Duration::from_millis(250);

/// Which jobs to choose. What is left out matches all.
#[derive(Deserialize)]
pub struct Filter {
    class: Option<String>,
    error: Option<String>,
    set: Option<Set>,
    /// An earlier selection's `last_failed_at`, which leaves out the jobs that have failed since it was made.
    failed_until: Option<f64>,
}

/// How far a selection has come. Once it is finished, the jobs that are not counted here had left their set.
#[derive(Clone, Default, Serialize)]
pub struct SelectionTally {
    #[serde(flatten)]
    chosen: SetCounts,
    /// When the latest of those failed, by its worker's clock.
    last_failed_at: f64,
    /// Retried, or discarded.
    done: u64,
    /// Stopped by client middleware, and so deleted, as by Sidekiq's own retry.
    dropped: u64,
    /// Could not be pushed, and stay.
    kept: u64,
    /// Claimed by the scheduler or another operator, and stay.
    claimed: u64,
    /// Redis's error for one of those that were kept.
    refusal: Option<String>,
    finished: bool,
}

/// The entries that matched when it was made. A job that fails again is a new entry, so it is not retried in a loop,
/// and none is discarded that the operator did not count.
pub struct Selection {
    sets: Vec<Set>,
    pending: Fingerprints,
    scan: Scan,
    /// Since when only entries that others have claimed are left.
    waiting_since: Option<Instant>,
    /// Of the last page, those that must pass Sidekiq's client.
    for_ruby: Vec<Failure>,
    with_ruby: Option<WithRuby>,
    is_client_quick: bool,
    tally: SelectionTally,
}

/// The entries that Ruby has now.
struct WithRuby {
    claim: Claim,
    entries: Vec<Failure>,
    since: Instant,
}

impl Selection {
    /// `None` if the waker was interrupted.
    pub fn new(pool: &Pool, filter: &Filter, waker: &Waker) -> Result<Option<Self>> {
        let sets = filter.set.map_or(Set::BOTH.to_vec(), |set| vec![set]);
        let (mut pending, mut tally) = (Fingerprints::default(), SelectionTally::default());
        let is_complete = Scan::new(&sets).visit(pool, waker, |entry| {
            let job = Payload::read(&entry.bytes);
            let failed_at = entry.failure_times(job.as_ref()).1.unwrap_or_default();
            if filter.matches(job.as_ref(), failed_at) && pending.insert(entry) {
                tally.chosen.add(entry.set);
                tally.last_failed_at = tally.last_failed_at.max(failed_at);
            }
        })?;
        Ok(is_complete.then_some(Self {
            scan: Scan::new(&sets),
            sets,
            pending,
            waiting_since: None,
            for_ruby: Vec::new(),
            with_ruby: None,
            is_client_quick: false,
            tally,
        }))
    }

    /// What has happened so far.
    pub fn tally(&self) -> SelectionTally {
        self.tally.clone()
    }

    /// Discards the next page. Returns the jobs that were not yet dead, for which other gems may still hold locks.
    pub fn discard_next(&mut self, pool: &Pool, waker: &Waker) -> Result<Vec<Vec<u8>>> {
        let mut discarded = Vec::new();
        for entries in self.next_page(pool, waker)?.chunks(DISCARDED_AT_ONCE) {
            let fates = replace(pool, None, entries, &vec![Some(Vec::new()); entries.len()])?;
            discarded.extend(self.note(entries.to_vec(), fates));
        }
        self.tally.done += discarded.len() as u64;
        Ok(discarded.into_iter().filter(|entry| entry.set == Set::Retry).map(|entry| entry.bytes).collect())
    }

    /// The next page, as each entry's set and bytes, for a caller that removes them itself.
    pub fn read_next(&mut self, pool: &Pool, waker: &Waker) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(self.next_page(pool, waker)?.into_iter().map(|entry| (entry.set.key(), entry.bytes)).collect())
    }

    /// Retries the next page. Returns the entries that Sidekiq's client must push, claimed for [`Self::commit`].
    pub fn retry_next(&mut self, pool: &Pool, settings: &SchedulerSettings, waker: &Waker) -> Result<Vec<Vec<u8>>> {
        if self.for_ruby.is_empty() {
            self.retry_ordinary(pool, settings, waker)?;
        }
        let count = if self.is_client_quick { CLAIMED_AT_ONCE_IF_QUICK } else { CLAIMED_AT_ONCE };
        let entries = self.for_ruby.split_off(self.for_ruby.len().saturating_sub(count));
        let Some(set) = entries.first().map(|entry| entry.set.key()) else { return Ok(Vec::new()) };
        let (score, fates) = pool.run(|redis| {
            // Stock pollers go by the score alone, and an operator's machine may have any clock.
            let (seconds, micros): (f64, f64) = redis::cmd("TIME").query(redis)?;
            let score = seconds + micros / 1e6 + CLAIM_LIFE.as_secs_f64();
            let payloads: Vec<_> = entries.iter().map(|entry| &entry.bytes).collect();
            Ok((score, Claim::on_unclaimed(set, None).rescore(redis, &payloads, score, CLAIM_LIFE)?))
        })?;
        let entries = self.note(entries, fates);
        let payloads = entries.iter().map(|entry| entry.bytes.clone()).collect();
        self.with_ruby = Some(WithRuby { claim: Claim::at(set, score), entries, since: Instant::now() });
        Ok(payloads)
    }

    /// Takes what the client would have written for each claimed entry: nothing if middleware stopped it.
    pub fn commit(&mut self, pool: &Pool, pushed: Pushed) -> Result<()> {
        let Some(WithRuby { claim, entries, since }) = self.with_ruby.take() else { return Ok(()) };
        self.is_client_quick = since.elapsed() < QUICK_PER_JOB * entries.len() as u32;
        self.push(pool, Some(claim), entries, &pushed)
    }

    fn retry_ordinary(&mut self, pool: &Pool, settings: &SchedulerSettings, waker: &Waker) -> Result<()> {
        let (mut entries, mut writes) = (Vec::new(), Vec::new());
        for entry in self.next_page(pool, waker)? {
            let job = if settings.through_ruby() { None } else { entry.with_retry_given_back() };
            match job.and_then(|job| settings.prepare(&job, clock::now())) {
                Some(write) => {
                    entries.push(entry);
                    writes.push(Some(vec![write]));
                }
                None => self.for_ruby.push(entry),
            }
        }
        self.push(pool, None, entries, &writes)
    }

    fn push(&mut self, pool: &Pool, claim: Option<Claim>, entries: Vec<Failure>, pushed: &Pushed) -> Result<()> {
        let fates = replace(pool, claim, &entries, pushed)?;
        let is_dropped = |(fate, writes): &(&Fate, &Option<Vec<_>>)| {
            **fate == Fate::Done && writes.as_ref().is_some_and(Vec::is_empty)
        };
        let dropped = fates.iter().zip(pushed).filter(is_dropped).count() as u64;
        self.tally.done += self.note(entries, fates).len() as u64 - dropped;
        self.tally.dropped += dropped;
        Ok(())
    }

    /// A claim may be that of a process that was killed, so the sets are read again until it must have lapsed.
    fn next_page(&mut self, pool: &Pool, waker: &Waker) -> Result<Vec<Failure>> {
        if !self.pending.is_empty()
            && let Some(mut page) = self.scan.next_page(pool)?
        {
            page.retain(|entry| self.pending.remove(entry));
            return Ok(page);
        }
        if self.tally.claimed == 0 || self.waiting_since.get_or_insert_with(Instant::now).elapsed() > CLAIM_LIFE * 3 / 2
        {
            self.tally.finished = true;
        } else {
            waker.pause(PAUSE_FOR_CLAIMS);
            (self.scan, self.tally.claimed) = (Scan::new(&self.sets), 0);
        }
        Ok(Vec::new())
    }

    /// Counts the entries that stay, and returns those that were dealt with.
    fn note(&mut self, entries: Vec<Failure>, fates: Vec<Fate>) -> Vec<Failure> {
        let mut done = Vec::new();
        for (entry, fate) in entries.into_iter().zip(fates) {
            match fate {
                Fate::Done => done.push(entry),
                Fate::Gone => {}
                Fate::Claimed => self.tally.claimed += u64::from(self.pending.insert(&entry)),
                Fate::Kept(refusal) => {
                    self.tally.kept += 1;
                    self.tally.refusal = self.tally.refusal.take().or(refusal);
                }
            }
        }
        done
    }
}

/// Replaces entries of one set with their writes. Those that stay get back the scores that they had.
fn replace(pool: &Pool, claim: Option<Claim>, entries: &[Failure], pushed: &Pushed) -> Result<Vec<Fate>> {
    let Some(first) = entries.first() else { return Ok(Vec::new()) };
    let mut claim = claim.unwrap_or_else(|| Claim::on_unclaimed(first.set.key(), None));
    let moves = entries.iter().zip(pushed).map(|(entry, writes)| Move {
        entry: &entry.bytes,
        writes: writes.as_deref(),
        score_if_it_stays: entry.score,
    });
    pool.run(|redis| claim.commit(redis, moves.clone(), None))
}

impl Filter {
    fn matches(&self, job: Option<&Payload>, failed_at: f64) -> bool {
        let (class, error) = group_name(job);
        self.class.as_ref().is_none_or(|wanted| *wanted == class)
            && self.error.as_ref().is_none_or(|wanted| *wanted == error)
            && self.failed_until.is_none_or(|until| failed_at <= until)
    }
}
