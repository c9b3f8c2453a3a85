//! Asks the sentinels where the master is, and reports those that cannot say.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use redis::{ErrorKind, RedisResult};

use super::Socket;
use super::resolver::Resolver;
use super::settings::{RedisAddress, RedisServer, RedisSettings, Timeouts};
use crate::core::runtime::diagnostics::{Diagnostics, Event};

const MOST_DISCOVERED: usize = 16;

pub(super) struct Sentinels {
    known: Mutex<Known>,
    resolver: Arc<Resolver>,
    diagnostics: Arc<Diagnostics>,
}

/// Sentinels go by their addresses as text.
#[derive(Default)]
struct Known {
    /// The last to answer. It is asked first, so that a dead one costs one timeout only.
    preferred: Option<String>,
    /// The peers that it named. Sidekiq's client turns to them too, so they can outlive all that the app lists.
    discovered: Vec<RedisServer>,
    /// Those whose failure has been reported.
    failing: BTreeSet<String>,
}

impl Sentinels {
    pub fn new(resolver: &Arc<Resolver>, diagnostics: &Arc<Diagnostics>) -> Self {
        Self { known: Mutex::default(), resolver: Arc::clone(resolver), diagnostics: Arc::clone(diagnostics) }
    }

    /// The first answer. Without any, the error gives each sentinel's cause.
    pub fn locate_master(&self, settings: &RedisSettings, timeouts: Timeouts) -> RedisResult<RedisAddress> {
        let mut causes = Vec::new();
        for sentinel in self.in_order(settings) {
            match ask(&sentinel, &settings.master.host, timeouts, &self.resolver) {
                Ok((master, peers)) => {
                    self.answered(&sentinel, peers);
                    return Ok(master);
                }
                Err(cause) => {
                    let cause = settings.redact(cause);
                    self.failed(&sentinel, &cause);
                    causes.push(format!("{sentinel}: {cause}"));
                }
            }
        }
        Err((ErrorKind::Io, "No sentinel named the master", causes.join("; ")).into())
    }

    fn in_order(&self, settings: &RedisSettings) -> Vec<RedisServer> {
        let mut known = self.known.lock();
        let mut addresses = BTreeSet::new();
        let all = settings.sentinels.iter().chain(&known.discovered);
        let mut sentinels: Vec<_> = all.filter(|sentinel| addresses.insert(sentinel.to_string())).cloned().collect();
        sentinels.sort_by_key(|sentinel| known.preferred != Some(sentinel.to_string()));
        known.failing.retain(|address| addresses.contains(address));
        sentinels
    }

    fn answered(&self, sentinel: &RedisServer, peers: Vec<RedisAddress>) {
        let mut known = self.known.lock();
        let peers = peers.into_iter().take(MOST_DISCOVERED).map(|peer| sentinel.at(peer));
        known.discovered = peers.chain([sentinel.clone()]).collect();
        known.preferred = Some(sentinel.to_string());
        if known.failing.remove(&sentinel.to_string()) {
            self.diagnostics.report(Event::Info(format!("The sentinel at {sentinel} names the master again")));
        }
    }

    fn failed(&self, sentinel: &RedisServer, cause: &str) {
        if self.known.lock().failing.insert(sentinel.to_string()) {
            self.diagnostics.report(Event::Warn(format!("The sentinel at {sentinel} cannot name the master: {cause}")));
        }
    }
}

/// The addresses of the master and of the other sentinels, or why this one cannot give them.
fn ask(
    sentinel: &RedisServer,
    name: &str,
    timeouts: Timeouts,
    resolver: &Resolver,
) -> Result<(RedisAddress, Vec<RedisAddress>), String> {
    let mut socket = Socket::open(sentinel, timeouts, resolver).map_err(|error| error.to_string())?;
    let master: Option<RedisAddress> = redis::cmd("SENTINEL")
        .arg("get-master-addr-by-name")
        .arg(name)
        .query(&mut socket)
        .map_err(|error| error.to_string())?;
    let master = master.ok_or_else(|| format!("it knows no master named {name}"))?;

    let peers: Vec<HashMap<String, String>> =
        redis::cmd("SENTINEL").arg("sentinels").arg(name).query(&mut socket).map_err(|error| error.to_string())?;
    let peers = peers.iter().filter_map(|peer| Some((peer.get("ip")?.clone(), peer.get("port")?.parse().ok()?)));
    Ok((master, peers.collect()))
}
