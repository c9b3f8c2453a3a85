//! Reads places page by page while others change them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use redis::{RedisResult, Value, from_redis_value};

use super::entry::Entry;
use super::keys;
use super::place::{List, Pauses, Place};
use crate::core::error::Result;
use crate::core::store::{Pool, Socket, args, scripts};
use crate::features::queued::SET_ASIDE;

const PAGE_ENTRIES: usize = 200;
const PAGE_BYTES: usize = 256 << 10;
/// Sizes show only after reading, so the first page is small.
const FIRST_PAGE_ENTRIES: usize = 8;

/// The next cursor, and each list's name, key and length.
type ListsReply = (String, Vec<(Vec<u8>, Vec<u8>, u64)>);

/// Places are looked up only when their turn has come, since a job may just have moved to a new one.
enum Step {
    Read(Place),
    /// Of every queue, if none is named.
    FindQueues(Option<Vec<Vec<u8>>>),
    FindLists(&'static str),
    FindWorkingSets,
}

pub(super) struct Page {
    pub place: Place,
    pub entries: Vec<Entry>,
    /// In a list, how far from its head the page ends.
    pub depth: usize,
}

/// It misses no entry that stays where it is, and may give one twice. So a sorted set is read with `ZSCAN`, and a list
/// from the end that is pushed to.
pub(super) struct Scan {
    steps: VecDeque<Step>,
    cursor: usize,
    page_entries: usize,
}

impl Scan {
    /// The places in which a job counts as failed.
    pub fn of_failures(pauses: &Pauses) -> Self {
        let queues = pauses.classes.is_empty().then(|| pauses.queues.clone());
        let lists = [Step::FindQueues(queues)].into_iter().chain(SET_ASIDE.map(Step::FindLists));
        Self::new(lists.filter(|_| !pauses.is_empty()))
    }

    /// Every place, in the order in which a job moves.
    pub fn of_everything() -> Self {
        let first = [Step::Read(Place::Sorted(keys::SCHEDULE)), Step::FindQueues(None)];
        Self::new(first.into_iter().chain(SET_ASIDE.map(Step::FindLists)).chain([Step::FindWorkingSets]))
    }

    fn new(later: impl Iterator<Item = Step>) -> Self {
        let sets = [keys::RETRY, keys::DEAD].map(|set| Step::Read(Place::Sorted(set)));
        Self { steps: sets.into_iter().chain(later).collect(), cursor: 0, page_entries: FIRST_PAGE_ENTRIES }
    }

    pub fn is_in_retry_or_dead(&self) -> bool {
        matches!(self.steps.front(), Some(Step::Read(place)) if place.is_for_failures())
    }

    /// `None` at the end.
    pub fn next_page(&mut self, pool: &Pool) -> Result<Option<Page>> {
        while let Some(step) = self.steps.front() {
            let found = match step {
                Step::Read(place) => return self.read(pool, place.clone()).map(Some),
                Step::FindQueues(names) => pool.run(|redis| queues(redis, names.clone()))?,
                Step::FindLists(kind) => pool.run(|redis| lists(redis, kind))?,
                Step::FindWorkingSets => pool.run(working_sets)?,
            };
            self.steps.pop_front();
            found.into_iter().for_each(|place| self.steps.push_front(Step::Read(place)));
        }
        Ok(None)
    }

    /// The caller has removed so many of the last page's entries from their list, so the unread ones have moved up.
    pub fn note_removed(&mut self, count: usize) {
        self.cursor = self.cursor.saturating_sub(count);
    }

    fn read(&mut self, pool: &Pool, place: Place) -> Result<Page> {
        let depth = self.cursor + self.page_entries;
        let (cursor, entries) = pool.run(|redis| read_page(redis, &place, self.cursor, self.page_entries))?;
        self.cursor = cursor;
        if let Some(mean) = entries.iter().map(|entry| entry.bytes.len()).sum::<usize>().checked_div(entries.len()) {
            self.page_entries = (PAGE_BYTES / mean.max(1)).clamp(1, PAGE_ENTRIES);
        }
        if cursor == 0 {
            self.steps.pop_front();
            self.page_entries = FIRST_PAGE_ENTRIES;
        }
        Ok(Page { place, entries, depth })
    }
}

/// With the cursor after it, which is 0 at the end.
fn read_page(redis: &mut Socket, place: &Place, cursor: usize, count: usize) -> RedisResult<(usize, Vec<Entry>)> {
    let unscored = |bytes| Entry { score: 0.0, bytes };
    Ok(match place {
        Place::Sorted(set) => {
            let (next, page): (_, Vec<_>) = redis::cmd("ZSCAN").arg((set, cursor, "COUNT", count)).query(redis)?;
            (next, page.into_iter().map(|(bytes, score)| Entry { score, bytes }).collect())
        }
        Place::Fetched(key) => {
            let (next, page): (_, Vec<(Value, _)>) =
                redis::cmd("HSCAN").arg((&**key, cursor, "COUNT", count)).query(redis)?;
            (next, page.into_iter().map(|(_, bytes)| unscored(bytes)).collect())
        }
        Place::Queued(list) => {
            let mut pipe = redis::pipe();
            let (reply,): (Value,) =
                pipe.cmd("LRANGE").arg(&list.key).arg((cursor, cursor + count - 1)).ignore_errors().query(redis)?;
            // A queue's key that is of another type has no jobs.
            let page: Vec<Vec<u8>> =
                reply.extract_error().ok().and_then(|page| from_redis_value(page).ok()).unwrap_or_default();
            (if page.len() < count { 0 } else { cursor + count }, page.into_iter().map(unscored).collect())
        }
    })
}

fn members(redis: &mut Socket, key: &str) -> RedisResult<Vec<Vec<u8>>> {
    redis::cmd("SMEMBERS").arg(key).query(redis)
}

fn queues(redis: &mut Socket, names: Option<Vec<Vec<u8>>>) -> RedisResult<Vec<Place>> {
    let list = |queue: Vec<u8>| {
        let key = [keys::QUEUE_PREFIX.as_bytes(), &queue].concat();
        Place::Queued(Arc::new(List { queue, kind: "queue", name: Vec::new(), key }))
    };
    Ok(names.map_or_else(|| members(redis, keys::QUEUES), Ok)?.into_iter().map(list).collect())
}

fn lists(redis: &mut Socket, kind: &'static str) -> RedisResult<Vec<Place>> {
    let mut queues = BTreeSet::from_iter(members(redis, keys::WAITING_QUEUES)?);
    // Each is "class@queue".
    let held = members(redis, keys::HELD_LISTS)?;
    queues.extend(held.iter().filter_map(|list| list.splitn(2, |byte| *byte == b'@').nth(1).map(<[u8]>::to_vec)));
    let mut places = Vec::new();
    for queue in queues {
        let mut cursor = "0".to_owned();
        loop {
            let (next, found): ListsReply =
                scripts::queued::REQUEST.invoke(redis, &args! { verb: "lists", queue: &queue, kind, cursor })?;
            let found = found.into_iter().map(|(name, key, _)| List { queue: queue.clone(), kind, name, key });
            places.extend(found.map(|list| Place::Queued(Arc::new(list))));
            if next == "0" {
                break;
            }
            cursor = next;
        }
    }
    Ok(places)
}

fn working_sets(redis: &mut Socket) -> RedisResult<Vec<Place>> {
    let owners: Vec<String> = redis::cmd("ZRANGE").arg((keys::LEASES, 0, -1)).query(redis)?;
    Ok(owners.iter().map(|owner| Place::Fetched(keys::working(owner).into())).collect())
}
