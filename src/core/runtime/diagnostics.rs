//! What the crate knows about its own health, and its line to Sidekiq's logger.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use serde::Serialize;

use crate::core::runtime::Waker;

const EVENT_CAPACITY: usize = 1024;

/// A message for Sidekiq's logger. Rust threads cannot call Ruby, so Ruby collects these.
#[derive(Debug, Serialize)]
#[serde(tag = "level", content = "message", rename_all = "lowercase")]
pub enum Event {
    /// Logged at INFO.
    Info(String),
    /// Logged at WARN.
    Warn(String),
    /// Logged at ERROR and given to the error handlers.
    Error(String),
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Counters whose names come from a fixed set.
#[derive(Default)]
pub(crate) struct Tally(Mutex<BTreeMap<&'static str, u64>>);

impl Tally {
    pub fn add(&self, name: &'static str, count: u64) {
        *self.0.lock().entry(name).or_default() += count;
    }

    pub fn get(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().clone()
    }
}

/// When each thing last proved that it works. It has no age before its first beat, or once it is stopped.
#[derive(Default)]
pub(crate) struct Heartbeats(Mutex<BTreeMap<&'static str, Instant>>);

/// The heartbeat of Ruby itself.
pub(crate) const RUBY: &str = "ruby";

impl Heartbeats {
    pub fn beat(&self, name: &'static str) {
        self.0.lock().insert(name, Instant::now());
    }

    /// Beats, unless it has been stopped.
    pub fn renew(&self, name: &'static str) {
        self.0.lock().entry(name).and_modify(|beat| *beat = Instant::now());
    }

    pub fn stop(&self, name: &str) {
        self.0.lock().remove(name);
    }

    pub fn age(&self, name: &str) -> Option<f64> {
        self.0.lock().get(name).map(|beat| beat.elapsed().as_secs_f64())
    }
}

pub(crate) struct Events(Sender<Event>, Receiver<Event>);

impl Default for Events {
    fn default() -> Self {
        let (sender, receiver) = bounded(EVENT_CAPACITY);
        Self(sender, receiver)
    }
}

/// What one process's threads report.
#[derive(Default)]
pub struct Diagnostics {
    events: Events,
    /// Threads that cannot run, and why.
    failing: Mutex<BTreeMap<&'static str, String>>,
    pub(crate) recoveries: Counter,
    pub(crate) pills: Counter,
    pub(crate) redis_errors: Counter,
    /// What features count.
    pub(crate) counts: Tally,
    pub(crate) restarts: Tally,
    pub(crate) dropped: Tally,
    pub(crate) heartbeats: Heartbeats,
}

impl Diagnostics {
    pub(crate) fn report(&self, event: Event) {
        if self.events.0.try_send(event).is_err() {
            self.dropped.add("log", 1);
        }
    }

    pub(crate) fn next_event(&self, waker: &Waker, timeout: Duration) -> Option<Event> {
        self.events.1.try_recv().ok().or_else(|| waker.receive(&self.events.1, timeout))
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.events.1.is_empty()
    }

    pub(crate) fn set_failing(&self, thread: &'static str, cause: Option<String>) {
        let mut failing = self.failing.lock();
        match cause {
            Some(cause) => failing.insert(thread, cause),
            None => failing.remove(thread),
        };
    }

    /// Names a thread that cannot run.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failing.lock().first_key_value().map(|(thread, cause)| format!("the {thread} thread cannot run: {cause}"))
    }
}
