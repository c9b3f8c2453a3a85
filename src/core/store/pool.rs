//! Connections for calls that come from Ruby threads. Services own theirs.
//!
//! r2d2 makes its entries on a helper thread, which then sleeps in parking_lot's process-wide table. A forked child
//! would inherit that thread's dead entry, which can swallow the child's own wake-ups. So every entry is made at once,
//! as one costs nothing until it connects, and the helper then spends its life in a loop that sleeps elsewhere.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use redis::RedisResult;
use scheduled_thread_pool::ScheduledThreadPool;

use super::{Connection, RedisSettings, Socket, Store};
use crate::core::error::{Error, Result};

const SIZE: u32 = 128;
/// Connections that are kept for calls that do not block.
const RESERVE: u32 = 16;
const LONGEST_IDLE: Duration = Duration::from_secs(600);
const IDLE_CHECK: Duration = Duration::from_secs(60);

static THREADLESS_PID: AtomicU32 = AtomicU32::new(0);

/// A process that is about to fork must have no threads, and a pool's helper cannot be stopped. So after this call, the
/// pools of this process, but not of its children, open a connection for each call.
pub fn forbid_threads() {
    THREADLESS_PID.store(std::process::id(), Ordering::Relaxed);
}

/// Undoes [`forbid_threads`].
pub fn allow_threads() {
    THREADLESS_PID.store(0, Ordering::Relaxed);
}

pub(super) fn forbids_threads() -> bool {
    THREADLESS_PID.load(Ordering::Relaxed) == std::process::id()
}

/// Connections to one Redis, opened on demand and closed after ten idle minutes.
pub struct Pool {
    store: Arc<Store>,
    /// `None` after [`forbid_threads`]. Dropping the sender ends the helper.
    connections: Option<(r2d2::Pool<Connections>, Sender<()>)>,
}

impl Pool {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        let connections = if forbids_threads() { None } else { build(&store) };
        Self { store, connections }
    }

    /// Later connections use these settings.
    pub fn update(&self, settings: RedisSettings) {
        self.store.update(settings);
    }

    /// Whether one more call may block. The pool is not fair, so calls that block in turn would starve all others.
    pub(crate) fn has_room_to_block(&self) -> bool {
        self.connections.as_ref().is_none_or(|(connections, _)| connections.state().idle_connections > RESERVE)
    }

    /// `call` must be safe to repeat: a connection that went stale in the pool gets a second try.
    pub(crate) fn run<T>(&self, call: impl FnMut(&mut Socket) -> RedisResult<T>) -> Result<T> {
        let Some((connections, _)) = &self.connections else { return Connection::new(None, &self.store).run(call) };
        let mut connection = connections
            .get_timeout(self.store.read_timeout())
            .map_err(|_| Error::Redis(format!("all {SIZE} pooled connections are in use")))?;
        connection.run_repeatable(call)
    }
}

fn build(store: &Arc<Store>) -> Option<(r2d2::Pool<Connections>, Sender<()>)> {
    let helper = Arc::new(ScheduledThreadPool::builder().num_threads(1).thread_name_pattern("oxide-pool").build());
    let builder = r2d2::Pool::builder().max_size(SIZE).test_on_check_out(false).thread_pool(Arc::clone(&helper));
    let pool = builder.idle_timeout(None).max_lifetime(None).build(Connections(Arc::clone(store))).ok()?;
    let ((in_use, dropped), tended) = (bounded(0), pool.clone());
    helper.execute(move || {
        while dropped.recv_timeout(IDLE_CHECK) == Err(RecvTimeoutError::Timeout) {
            // The pool is a stack. They go back in reverse, so that the open ones stay on top.
            let idle = Vec::from_iter(std::iter::from_fn(|| tended.try_get()));
            idle.into_iter().rev().for_each(|mut connection| connection.close_if_idle(LONGEST_IDLE));
        }
    });
    Some((pool, in_use))
}

/// A connection connects in its caller's thread, so that the caller gets the real error at once.
struct Connections(Arc<Store>);

impl r2d2::ManageConnection for Connections {
    type Connection = Connection;
    type Error = Infallible;

    fn connect(&self) -> Result<Connection, Infallible> {
        Ok(Connection::new(None, &self.0))
    }

    fn is_valid(&self, _: &mut Connection) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Connection) -> bool {
        false
    }
}
