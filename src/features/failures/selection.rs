//! The jobs that an operator has chosen, and their retry or discard, a page at a time.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::census::Filter;
use super::chase::Chase;
use super::entry::{Entry, JobId};
use super::place::{Pauses, Place};
use super::scan::Page;
use super::{SetCounts, keys, removal};
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::runtime::{Waker, clock};
use crate::core::store::Pool;
use crate::features::schedule::claim::{Claim, Fate};
use crate::features::schedule::{Pushed, SchedulerSettings};

/// After a kill, the claimed entries of the retry set come due this much later.
const CLAIM_LIFE: Duration = Duration::from_secs(10);
/// A claim may be that of a process that was killed, and must have lapsed by then.
const PATIENCE_FOR_CLAIMS: Duration = Duration::from_secs(15);
/// A discarded job that is running gets this long to end by itself. Then it is cancelled.
const PATIENCE_FOR_WORKERS: Duration = Duration::from_secs(2);
/// Few enough that slow client middleware is through with them well within a claim's life.
const CLAIMED_AT_ONCE: usize = 50;
/// A whole page, for middleware that has been so quick that the round trips would take as long.
const CLAIMED_AT_ONCE_IF_QUICK: usize = 250;
const QUICK_PER_JOB: Duration = Duration::from_millis(1);

/// How far a selection has come. Once it is finished, the jobs that are not counted here were nowhere to be found.
#[derive(Clone, Default, Serialize)]
pub struct SelectionTally {
    size: usize,
    /// Where they were counted, if that was in this process.
    #[serde(flatten)]
    counted: SetCounts,
    /// Retried, or discarded.
    done: u64,
    /// Queued, now or before, but their class or queue is paused.
    paused: u64,
    /// Queued or running already, so that they needed no retry.
    underway: u64,
    /// Of those that were discarded, how many a worker had, which are cancelled.
    cancelled: u64,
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

/// The jobs that matched when it was made. Each is retried once at most, and none is discarded that was not counted.
pub struct Selection {
    chase: Chase,
    pauses: Pauses,
    /// Of the last page, the set, and its entries that must pass Sidekiq's client.
    for_ruby: (&'static str, Vec<Entry>),
    with_ruby: Option<WithRuby>,
    is_client_quick: bool,
    tally: SelectionTally,
}

/// The entries that Ruby has now.
struct WithRuby {
    claim: Claim,
    entries: Vec<Entry>,
    since: Instant,
}

/// Payloads, or entries with their sets.
type Discarded = (Vec<Vec<u8>>, Vec<(&'static str, Vec<u8>)>);

impl Selection {
    /// `None` if the waker was interrupted.
    pub fn new(pool: &Pool, filter: &Filter, waker: &Waker) -> Result<Option<Self>> {
        let (mut ids, mut counted) = (HashSet::new(), SetCounts::default());
        let is_complete = filter.visit(pool, waker, |failure| {
            ids.insert(failure.id);
            counted.add(failure.set);
        })?;
        is_complete.then(|| Self::of(pool, ids, counted)).transpose()
    }

    /// The jobs that [`Self::dump`] has named, in any process.
    pub fn load(pool: &Pool, dump: &[u8]) -> Result<Self> {
        let ids = dump.chunks_exact(size_of::<JobId>()).filter_map(|id| id.try_into().ok()).map(JobId::from_le_bytes);
        Self::of(pool, ids.collect(), SetCounts::default())
    }

    /// Eight bytes for each job.
    pub fn dump(&self) -> Vec<u8> {
        self.chase.ids().flat_map(JobId::to_le_bytes).collect()
    }

    fn of(pool: &Pool, ids: HashSet<JobId>, counted: SetCounts) -> Result<Self> {
        Ok(Self {
            tally: SelectionTally { size: ids.len(), counted, ..SelectionTally::default() },
            chase: Chase::new(ids),
            pauses: Pauses::read(pool)?,
            for_ruby: (keys::RETRY, Vec::new()),
            with_ruby: None,
            is_client_quick: false,
        })
    }

    /// What has happened so far.
    pub fn tally(&self) -> SelectionTally {
        self.tally.clone()
    }

    /// Discards the next page. Returns the jobs that were not yet dead, for which other gems may still hold locks.
    /// With `leave_entries`, those of sorted sets are returned second instead, for a caller that removes them itself.
    pub fn discard_next(&mut self, pool: &Pool, leave_entries: bool, waker: &Waker) -> Result<Discarded> {
        let Some(Page { place, entries, depth }) = self.next_page(pool, true, waker)? else {
            return Ok(Discarded::default());
        };
        let fates = match &place {
            Place::Sorted(set) if leave_entries => {
                entries.iter().for_each(|entry| _ = self.chase.give_up(entry));
                return Ok((Vec::new(), entries.into_iter().map(|entry| (*set, entry.bytes)).collect()));
            }
            Place::Sorted(set) => removal::from_set(pool, set, &entries)?,
            Place::Queued(list) => removal::from_list(pool, list, depth, &entries)?,
            Place::Fetched(_) => {
                entries.iter().try_for_each(|entry| self.cancel_in_time(pool, entry))?;
                return Ok(Discarded::default());
            }
        };
        let mut removed = self.note(entries, fates);
        if matches!(place, Place::Queued(_)) {
            self.chase.note_removed_from_list(removed.len());
        }
        self.tally.done += removed.iter().filter(|entry| self.chase.settle(entry)).count() as u64;
        removed.retain(|_| !matches!(place, Place::Sorted(keys::DEAD)));
        Ok((removed.into_iter().map(|entry| entry.bytes).collect(), Vec::new()))
    }

    /// It may fail just before its worker hears of this, so one more scan follows.
    fn cancel_in_time(&mut self, pool: &Pool, entry: &Entry) -> Result<()> {
        let Some(id) = Payload::read(&entry.bytes).and_then(|job| job.get::<String>("jid")) else { return Ok(()) };
        if self.chase.is_pending(entry) && self.chase.wait() > PATIENCE_FOR_WORKERS {
            removal::from_worker(pool, &id)?;
            self.chase.settle(entry);
            self.tally.done += 1;
            self.tally.cancelled += 1;
        }
        Ok(())
    }

    /// Retries the next page. Returns the entries that Sidekiq's client must push, claimed for [`Self::commit`].
    pub fn retry_next(&mut self, pool: &Pool, settings: &SchedulerSettings, waker: &Waker) -> Result<Vec<Vec<u8>>> {
        if self.for_ruby.1.is_empty() {
            self.retry_ordinary(pool, settings, waker)?;
        }
        let count = if self.is_client_quick { CLAIMED_AT_ONCE_IF_QUICK } else { CLAIMED_AT_ONCE };
        let (set, waiting) = (self.for_ruby.0, &mut self.for_ruby.1);
        let entries = waiting.split_off(waiting.len().saturating_sub(count));
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (score, fates) = pool.run(|redis| {
            // Stock pollers go by the score alone, and an operator's machine may have any clock.
            let score = redis.time()? + CLAIM_LIFE.as_secs_f64();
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
        self.push(pool, claim, entries, &pushed)
    }

    fn retry_ordinary(&mut self, pool: &Pool, settings: &SchedulerSettings, waker: &Waker) -> Result<()> {
        let Some(page) = self.next_page(pool, false, waker)? else { return Ok(()) };
        let Place::Sorted(set @ (keys::RETRY | keys::DEAD)) = page.place else {
            for entry in &page.entries {
                self.chase.settle(entry);
                *if self.is_paused(entry) { &mut self.tally.paused } else { &mut self.tally.underway } += 1;
            }
            return Ok(());
        };
        let (mut entries, mut writes) = (Vec::new(), Vec::new());
        self.for_ruby.0 = set;
        for entry in page.entries {
            let job = if settings.through_ruby() { None } else { entry.with_retry_given_back() };
            match job.and_then(|job| settings.prepare(&job, clock::now())) {
                Some(write) => {
                    entries.push(entry);
                    writes.push(Some(vec![write]));
                }
                None => self.for_ruby.1.push(entry),
            }
        }
        self.push(pool, Claim::on_unclaimed(set, None), entries, &writes)
    }

    fn push(&mut self, pool: &Pool, claim: Claim, entries: Vec<Entry>, pushed: &Pushed) -> Result<()> {
        let fates = removal::replace(pool, claim, &entries, pushed)?;
        for ((entry, fate), writes) in entries.into_iter().zip(fates).zip(pushed) {
            let Some(entry) = self.note(vec![entry], vec![fate]).pop() else { continue };
            self.chase.settle(&entry);
            *match writes.as_deref() {
                Some([]) => &mut self.tally.dropped,
                _ if self.is_paused(&entry) => &mut self.tally.paused,
                _ => &mut self.tally.done,
            } += 1;
        }
        Ok(())
    }

    fn is_paused(&self, entry: &Entry) -> bool {
        !self.pauses.is_empty() && Payload::read(&entry.bytes).is_some_and(|job| self.pauses.hold(&job))
    }

    fn next_page(&mut self, pool: &Pool, with_copies: bool, waker: &Waker) -> Result<Option<Page>> {
        let page = self.chase.next_page(pool, with_copies)?;
        self.tally.finished = page.is_none() && !self.chase.start_over(waker);
        Ok(page)
    }

    /// Counts the entries that stay for good, and returns those that were dealt with. The rest are looked for again.
    fn note(&mut self, entries: Vec<Entry>, fates: Vec<Fate>) -> Vec<Entry> {
        let mut done = Vec::new();
        for (entry, fate) in entries.into_iter().zip(fates) {
            match fate {
                Fate::Done => done.push(entry),
                Fate::Claimed if self.chase.is_pending(&entry) && self.chase.wait() > PATIENCE_FOR_CLAIMS => {
                    self.tally.claimed += u64::from(self.chase.give_up(&entry));
                }
                Fate::Gone | Fate::Claimed => {}
                Fate::Kept(refusal) => {
                    self.tally.kept += u64::from(self.chase.give_up(&entry));
                    self.tally.refusal = self.tally.refusal.take().or(refusal);
                }
            }
        }
        done
    }
}
