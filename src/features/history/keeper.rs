//! The history thread: it says how much room the history has, and packs the inboxes into segments.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::{HistorySettings, LANES, segment};
use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Event;
use crate::core::runtime::reminder::Reminder;
use crate::core::runtime::service::Task;
use crate::core::store::{Connection, Socket, Store, args, scripts};

const INTERVAL: Duration = Duration::from_secs(1);
const REMINDER: Duration = Duration::from_secs(3600);
/// The history takes no memory past this share of Redis's `maxmemory`.
const FULL_AT: f64 = 0.8;

pub(super) struct Keeper {
    bytes: u64,
    filter: String,
    store: Arc<Store>,
    connection: Connection,
    next_review: Instant,
    reminder: Reminder,
}

impl Keeper {
    /// Opens the history, so that it has the worker's first job.
    pub fn new(settings: &HistorySettings, store: &Arc<Store>) -> Result<Self> {
        let mut keeper = Self {
            bytes: settings.bytes,
            filter: serde_json::to_string(&settings.filter).map_err(std::io::Error::from)?,
            store: Arc::clone(store),
            connection: Connection::new(None, store),
            next_review: Instant::now(),
            reminder: Reminder::every(REMINDER),
        };
        keeper.review(true);
        Ok(keeper)
    }

    fn review(&mut self, is_first: bool) {
        self.next_review = Instant::now() + INTERVAL;
        let (limit, filter) = (self.bytes, &self.filter);
        let room = self.connection.run_repeatable(|redis| {
            let spare = spare_memory(redis)?;
            match set_room(redis, limit, spare, filter, is_first) {
                Err(error) if error.code().is_some() => Ok(Err(error)),
                room => room.map(Ok),
            }
        });
        let problem = match room {
            Ok(Ok(room)) if room < limit => {
                format!("Redis is nearly full, so the history keeps only {} of its {} kB", room >> 10, limit >> 10)
            }
            Ok(Err(error)) => format!("Redis refuses the history: {error}"),
            // The fetch and lease threads report an outage.
            _ => return,
        };
        if self.reminder.take_if_due() {
            self.store.diagnostics.report(Event::Warn(problem));
        }
    }
}

impl Task for Keeper {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if Instant::now() >= self.next_review {
            self.review(false);
        }
        let packed = LANES.map(|lane| self.connection.run(|redis| pack_inbox(redis, lane)).unwrap_or(false));
        if packed.contains(&true) { Duration::ZERO } else { INTERVAL }
    }

    fn reset(&mut self) {
        self.connection.close();
    }
}

/// The filter can be large, so it is sent only at boot, and if Redis has lost it.
fn set_room(redis: &mut Socket, limit: u64, spare: Option<i64>, filter: &str, sends_filter: bool) -> RedisResult<u64> {
    let arguments = args! { limit, spare, filter: sends_filter.then_some(filter) };
    match scripts::history::REVIEW.invoke(redis, &arguments)? {
        None if !sends_filter => set_room(redis, limit, spare, filter, true),
        room => Ok(room.unwrap_or_default()),
    }
}

/// The bytes that Redis may still take before it counts as full, if it has a limit and tells of it.
fn spare_memory(redis: &mut Socket) -> RedisResult<Option<i64>> {
    let info = redis.info("memory")?;
    let most = info.get::<f64>("maxmemory").filter(|most| *most > 0.0);
    Ok(most.zip(info.get::<f64>("used_memory")).map(|(most, used)| (most * FULL_AT - used) as i64))
}

/// Makes one segment, if the inbox has enough for one and no other worker is at it.
fn pack_inbox(redis: &mut Socket, lane: &str) -> RedisResult<bool> {
    let claimed: Option<(u64, u64, Vec<Vec<u8>>)> = scripts::history::CLAIM.invoke(redis, &args! { lane })?;
    let Some((up_to, cost, entries)) = claimed else { return Ok(false) };
    let segment::Packed { ids, body, label } = segment::pack(&entries.concat())?;
    scripts::history::SHELVE
        .invoke(redis, &args! { lane, up_to, count: entries.len(), cost, ids: &ids, body: &body, label })
}
