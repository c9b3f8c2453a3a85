//! Asks the master how far its replicas have come, for every thread that waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use redis::{ErrorKind, InfoDict, RedisResult, Value};

use super::shortage::{PATIENCE, Shortage};
use super::{View, keys};
use crate::core::error::Result;
use crate::core::runtime::clock;
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Connection, Socket, Store};

/// After each `WAIT` that falls short, the sentinels are asked whether the master has been replaced.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(2);
/// While work goes on without replicas, they are asked this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A process that makes no more such writes does not learn that the replicas are back.
const GAUGE_SECONDS: u64 = 300;

/// When work last went on without replicas, in seconds since the epoch. Zero once they are back.
static WENT_WITHOUT_AT: AtomicU64 = AtomicU64::new(0);

pub(crate) fn is_going_without() -> bool {
    (clock::now() as u64) < WENT_WITHOUT_AT.load(Ordering::Relaxed) + GAUGE_SECONDS
}

/// What one probe has found.
#[derive(Clone, Default)]
pub(super) struct Finding {
    pub master: View,
    /// Whether work may act on the writes that this master has.
    pub is_safe: bool,
}

pub(super) struct Prober {
    connection: Connection,
    longest_wait: Duration,
    located_at: Instant,
    shortage: Option<Shortage>,
    is_reported: bool,
    diagnostics: Arc<Diagnostics>,
}

impl Prober {
    pub fn new(store: &Arc<Store>, diagnostics: &Arc<Diagnostics>) -> Self {
        Self {
            connection: Connection::new(None, store).with_longest_timeout(LONGEST_TIMEOUT),
            longest_wait: LONGEST_WAIT.min(store.read_timeout() / 2).max(Duration::from_millis(1)),
            located_at: Instant::now(),
            shortage: None,
            is_reported: false,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Whether work goes on without replicas.
    pub fn goes_without(&self) -> bool {
        self.is_reported
    }

    /// The next probe goes to the server that the sentinels, or DNS, name then.
    pub fn relocate(&mut self) {
        self.connection.relocate();
        self.located_at = Instant::now();
    }

    /// `wanted` says how many replicas a master must have.
    pub fn probe(&mut self, wanted: impl Fn(&View) -> usize) -> Result<Finding> {
        if self.shortage.as_ref().is_some_and(|shortage| shortage.has_outlasted_patience(Instant::now()))
            && let Some(master) = self.still_short(&wanted)?
        {
            return Ok(self.go_on_without(master, wanted));
        }
        let longest = self.longest_wait;
        let (master, confirmed, syncs) = self.connection.run_repeatable(|redis| wait(redis, &wanted, longest))?;
        if confirmed >= wanted(&master) {
            self.end_shortage();
            return Ok(Finding { master, is_safe: true });
        }
        let now = Instant::now();
        self.shortage.get_or_insert_with(|| Shortage::new(&master, syncs, now)).note(&master, syncs, now);
        self.relocate();
        Ok(Finding { master, is_safe: false })
    }

    /// The master, unless its replicas may be back or one may have been promoted.
    fn still_short(&mut self, wanted: impl Fn(&View) -> usize) -> Result<Option<View>> {
        let is_due = self.located_at.elapsed() >= LOOK_INTERVAL;
        if is_due {
            self.relocate();
        }
        let (master, syncs) = self.connection.run_repeatable(|redis| Ok((look(redis)?, count_syncs(redis)?)))?;
        let Some(shortage) = &mut self.shortage else { return Ok(None) };
        if !shortage.goes_on_in(&master, syncs) || shortage.may_be_over(&master, wanted(&master)) {
            return Ok(None);
        }
        if is_due {
            shortage.note(&master, syncs, Instant::now());
        }
        Ok(Some(master))
    }

    fn go_on_without(&mut self, master: View, wanted: impl Fn(&View) -> usize) -> Finding {
        WENT_WITHOUT_AT.store(clock::now() as u64, Ordering::Relaxed);
        if !std::mem::replace(&mut self.is_reported, true) {
            self.diagnostics.report(Event::Error(format!(
                "Too few of Redis's replicas have confirmed a write for {} s ({} wanted, {} connected), so work goes \
                 on without them. Until they are back, a failover can start a job with rerun: false twice, or lose a \
                 batch",
                PATIENCE.as_secs(),
                wanted(&master),
                master.replicas()
            )));
        }
        Finding { master, is_safe: true }
    }

    fn end_shortage(&mut self) {
        self.shortage = None;
        if std::mem::take(&mut self.is_reported) {
            WENT_WITHOUT_AT.store(0, Ordering::Relaxed);
            self.diagnostics.report(Event::Info("Redis's replicas confirm writes again".to_owned()));
        }
    }
}

fn look(redis: &mut Socket) -> RedisResult<View> {
    let view = View::read(&redis::cmd("INFO").arg("replication").query::<String>(redis)?).filter(View::is_master);
    view.ok_or_else(|| (ErrorKind::Io, "The server is not a master").into())
}

fn count_syncs(redis: &mut Socket) -> RedisResult<u64> {
    let stats: InfoDict = redis::cmd("INFO").arg("stats").query(redis)?;
    Ok(["sync_full", "sync_partial_ok"].iter().filter_map(|name| stats.get::<u64>(name)).sum())
}

/// The master, how many replicas have all that it had then, and if those are too few, its count of syncs.
fn wait(redis: &mut Socket, wanted: impl Fn(&View) -> usize, longest: Duration) -> RedisResult<(View, usize, u64)> {
    let master = look(redis)?;
    let (wanted, mut confirmed) = (wanted(&master), master.replicas_at(master.offset));
    if confirmed < wanted {
        // WAIT covers only what precedes this connection's own last write, so it makes one.
        let mut pipe = redis::pipe();
        pipe.set(keys::REPLICATION_PROBE, 1).del(keys::REPLICATION_PROBE);
        pipe.cmd("WAIT").arg(wanted).arg(longest.as_millis() as u64);
        confirmed = match pipe.ignore_errors().query::<Vec<Value>>(redis)?[..] {
            [Value::Okay, _, Value::Int(count)] => count as usize,
            // A full Redis refuses the write, and a proxy may refuse WAIT. Replicas also report unasked, each second.
            _ => {
                std::thread::sleep(longest);
                look(redis)?.replicas_at(master.offset)
            }
        };
    }
    let syncs = if confirmed < wanted { count_syncs(redis)? } else { 0 };
    Ok((master, confirmed, syncs))
}
