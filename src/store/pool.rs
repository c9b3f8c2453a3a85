//! Connections for calls that come from Ruby threads. Services own theirs.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use redis::{Connection, RedisResult};

use super::{Link, RedisSettings, Store};
use crate::{Error, Result};

const SIZE: u32 = 128;

/// The process that first built a pool.
static FIRST_PID: AtomicU32 = AtomicU32::new(0);

/// Connections to one Redis, opened on demand and closed after ten idle minutes.
pub struct Pool {
    store: Arc<Store>,
    links: Option<r2d2::Pool<Links>>,
}

impl Pool {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        // r2d2's helper threads sleep in a process-wide table. A fork inherits their dead entries,
        // which can swallow its own wake-ups, so such a child opens a connection for each call.
        let pid = std::process::id();
        let first = FIRST_PID.compare_exchange(0, pid, Ordering::Relaxed, Ordering::Relaxed).err().unwrap_or(pid);
        let builder = r2d2::Pool::builder().max_size(SIZE).min_idle(Some(0)).test_on_check_out(false);
        let builder = builder.connection_timeout(store.read_timeout());
        let links = (first == pid).then(|| builder.build_unchecked(Links(Arc::clone(&store))));
        Self { store, links }
    }

    /// Later connections use these settings.
    pub fn update(&self, settings: RedisSettings) {
        self.store.update(settings);
    }

    /// `call` must be safe to repeat: a connection that went stale in the pool gets a second try.
    pub(crate) fn run<T>(&self, mut call: impl FnMut(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let Some(links) = &self.links else { return Link::new(None, &self.store).run(call) };
        let mut link = links.get().map_err(|_| Error::Redis(format!("all {SIZE} pooled connections are in use")))?;
        let reused = link.is_open();
        link.run(&mut call).or_else(|error| if reused { link.run(&mut call) } else { Err(error) })
    }
}

/// A link connects in its caller's thread, so that the caller gets the real error at once.
struct Links(Arc<Store>);

impl r2d2::ManageConnection for Links {
    type Connection = Link;
    type Error = Infallible;

    fn connect(&self) -> Result<Link, Infallible> {
        Ok(Link::new(None, &self.0))
    }

    fn is_valid(&self, _: &mut Link) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Link) -> bool {
        false
    }
}
