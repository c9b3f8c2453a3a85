//! Reads sets page by page while others change them.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::Set;
use super::entry::Failure;
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::store::Pool;

const PAGE_ENTRIES: usize = 200;
const PAGE_BYTES: usize = 256 << 10;
/// Sizes show only after reading, so the first page is small.
const FIRST_PAGE_ENTRIES: usize = 8;

/// `ZSCAN` misses no entry that stays in its set, as paging by rank or score would. It may give one twice.
pub(super) struct Scan {
    /// Those that are left, with the current one last.
    sets: Vec<Set>,
    cursor: u64,
    page_entries: usize,
}

impl Scan {
    pub fn new(sets: &[Set]) -> Self {
        Self { sets: sets.iter().rev().copied().collect(), cursor: 0, page_entries: FIRST_PAGE_ENTRIES }
    }

    /// Entries of one set, or `None` at the end.
    pub fn next_page(&mut self, pool: &Pool) -> Result<Option<Vec<Failure>>> {
        let Some(&set) = self.sets.last() else { return Ok(None) };
        let mut command = redis::cmd("ZSCAN");
        command.arg(set.key()).arg(self.cursor).arg("COUNT").arg(self.page_entries);
        let (cursor, page): (u64, Vec<(Vec<u8>, f64)>) = pool.run(|redis| command.query(redis))?;
        self.cursor = cursor;
        if let Some(mean_size) = page.iter().map(|(bytes, _)| bytes.len()).sum::<usize>().checked_div(page.len()) {
            self.page_entries = (PAGE_BYTES / mean_size.max(1)).clamp(1, PAGE_ENTRIES);
        }
        if cursor == 0 {
            self.sets.pop();
            self.page_entries = FIRST_PAGE_ENTRIES;
        }
        Ok(Some(page.into_iter().map(|(bytes, score)| Failure { set, score, bytes }).collect()))
    }

    /// Visits all that is left. False if the waker was interrupted first.
    pub fn visit(mut self, pool: &Pool, waker: &Waker, mut visit: impl FnMut(&Failure)) -> Result<bool> {
        while let Some(page) = self.next_page(pool)? {
            if waker.interrupted() {
                return Ok(false);
            }
            page.iter().for_each(&mut visit);
        }
        Ok(true)
    }
}

/// Remembers entries in eight bytes each.
#[derive(Default)]
pub(super) struct Fingerprints {
    hasher: RandomState,
    members: HashSet<u64>,
}

impl Fingerprints {
    /// False if it was there already.
    pub fn insert(&mut self, entry: &Failure) -> bool {
        self.members.insert(self.of(entry))
    }

    /// False if it was not there.
    pub fn remove(&mut self, entry: &Failure) -> bool {
        self.members.remove(&self.of(entry))
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn of(&self, entry: &Failure) -> u64 {
        self.hasher.hash_one((entry.set.key(), &entry.bytes))
    }
}
