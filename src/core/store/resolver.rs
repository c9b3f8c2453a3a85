//! Looks up host names without letting a slow resolver delay a connection for long.
//!
//! `getaddrinfo` takes no timeout and cannot be interrupted. So each lookup gets a thread, and a caller that tires of
//! waiting goes on with the addresses that the name had before.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;

/// For a name with no earlier addresses. A resolver that loses a query asks again after 5 s.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// A name that has earlier addresses gets this part of the connection's timeout.
const WAITS_PER_TIMEOUT: u32 = 4;
/// Sentinels can name ever new hosts.
const MOST_HOSTS: usize = 64;

pub(super) struct Resolver {
    look_up: fn(&str) -> io::Result<Vec<SocketAddr>>,
    hosts: Mutex<HashMap<String, Arc<Mutex<Host>>>>,
}

#[derive(Default)]
struct Host {
    /// From the last lookup that succeeded.
    addresses: Vec<SocketAddr>,
    /// Why the last lookup failed, if it did.
    failure: Option<String>,
    /// Callers share it, so a resolver that hangs costs one thread for each name.
    under_way: Option<Lookup>,
}

#[derive(Clone)]
struct Lookup {
    began: Instant,
    /// Disconnects when the host has the result.
    ended: Receiver<()>,
}

impl Default for Resolver {
    fn default() -> Self {
        let look_up = |name: &str| Ok((name, 0).to_socket_addrs()?.collect());
        Self { look_up, hosts: Mutex::default() }
    }
}

impl Resolver {
    /// Their port is zero.
    pub fn addresses(&self, name: &str, timeout: Duration) -> io::Result<Vec<SocketAddr>> {
        if name.parse::<IpAddr>().is_ok() || super::pool::forbids_threads() {
            return (self.look_up)(name);
        }
        let host = self.host(name);
        let (Lookup { began, ended }, wait) = {
            let mut known = host.lock();
            let lookup = known.under_way.clone().map_or_else(|| self.start(name, &host), Ok)?;
            known.under_way = Some(lookup.clone());
            (lookup, if known.addresses.is_empty() { LONGEST_WAIT } else { timeout / WAITS_PER_TIMEOUT })
        };
        let has_ended = ended.recv_deadline(began + wait).is_err_and(|error| error.is_disconnected());
        let known = host.lock();
        match &known.failure {
            Some(failure) if has_ended => Err(io::Error::other(failure.clone())),
            _ if has_ended || !known.addresses.is_empty() => Ok(known.addresses.clone()),
            _ => Err(io::Error::other(format!("DNS has not answered for {name} in {LONGEST_WAIT:?}"))),
        }
    }

    fn host(&self, name: &str) -> Arc<Mutex<Host>> {
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MOST_HOSTS && !hosts.contains_key(name) {
            // The others are in use by a caller or a lookup.
            hosts.retain(|_, host| Arc::strong_count(host) > 1);
        }
        Arc::clone(hosts.entry(name.to_owned()).or_default())
    }

    fn start(&self, name: &str, host: &Arc<Mutex<Host>>) -> io::Result<Lookup> {
        let ((running, ended), look_up, name, host) = (bounded(0), self.look_up, name.to_owned(), Arc::clone(host));
        std::thread::Builder::new().name("oxide-dns".to_owned()).spawn(move || {
            let (_running, result) = (running, look_up(&name));
            let mut host = host.lock();
            host.failure = result.map(|addresses| host.addresses = addresses).err().map(|error| error.to_string());
            host.under_way = None;
        })?;
        Ok(Lookup { began: Instant::now(), ended })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use crossbeam_channel::{Sender, unbounded};

    use super::*;

    type Answer = io::Result<Vec<SocketAddr>>;
    static ANSWERS: LazyLock<(Sender<Answer>, Receiver<Answer>)> = LazyLock::new(unbounded);

    #[test]
    fn only_a_lookup_that_hangs_gives_way_to_earlier_addresses() {
        let resolver = Resolver { look_up: |_| ANSWERS.1.recv().unwrap(), hosts: Mutex::default() };
        let [first, old, new] = [1, 2, 3].map(|last| vec![SocketAddr::from(([127, 0, 0, last], 0))]);
        // With earlier addresses, the wait is the caller's to choose.
        let host = resolver.host("redis");
        host.lock().addresses = first;
        let answered = |answer| {
            ANSWERS.0.send(answer).unwrap();
            resolver.addresses("redis", Duration::from_secs(600)).map_err(|error| error.to_string())
        };
        assert_eq!(answered(Ok(old.clone())), Ok(old.clone()));
        assert_eq!(answered(Err(io::Error::other("no such host"))), Err("no such host".to_owned()));

        let [lookup, next] = [(); 2].map(|()| {
            assert_eq!(resolver.addresses("redis", Duration::from_millis(4)).unwrap(), old);
            host.lock().under_way.clone().unwrap().ended
        });
        assert!(lookup.same_channel(&next));
        ANSWERS.0.send(Ok(new.clone())).unwrap();
        lookup.recv().unwrap_err();
        assert_eq!(host.lock().addresses, new);
    }
}
