//! The core's Redis keys. Each feature has a `keys.rs` for its own. docs/redis.md describes each.
//!
//! `src/build/` reads each constant that is a `&str`, which Lua then has as `KEY.NAME` and Ruby as `Native::Keys::NAME`.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

macro_rules! own {
    ($name:literal) => {
        concat!("oxide:v1:", $name)
    };
}
pub(crate) use own;

/// Deleted by most scripts, and never written. `src/build/link.rs` says why.
pub const NEVER_SET: &str = own!("never-set");
pub const LEASES: &str = own!("leases");
pub const PROCESSES: &str = own!("processes");
pub const PULSE: &str = own!("pulse");
pub const STRIKES: &str = own!("strikes");
pub const INCIDENTS: &str = own!("incidents");
pub const INCIDENT_TOTALS: &str = own!("incidents:totals");
pub const RECOVERED: &str = own!("incidents:recovered");
pub const WAITING_QUEUES: &str = own!("waiting-queues");
pub const PAUSED_CLASSES: &str = own!("paused-classes");
pub const HELD_LISTS: &str = own!("held-lists");
pub const WORKING_PREFIX: &str = own!("working:");
pub const GRANTS_PREFIX: &str = own!("holds:");
pub const WAIT_STATE_PREFIX: &str = own!("wait-state:");
pub const DUE_PREFIX: &str = own!("due:");

const WAIT_LIST_SIGNALS: [&str; 2] = [WAIT_STATE_PREFIX, DUE_PREFIX];

/// The keys that change when one of a queue's wait lists may have a job to give.
pub fn wait_list_signals(queue: &str) -> [String; 2] {
    WAIT_LIST_SIGNALS.map(|prefix| format!("{prefix}{queue}"))
}

/// The queue that a key belongs to, if a change to that key may let a fetch find work.
pub fn queue_signalled_by(key: &str) -> Option<&str> {
    [QUEUE_PREFIX].iter().chain(&WAIT_LIST_SIGNALS).find_map(|prefix| key.strip_prefix(prefix))
}

pub fn working(owner: &str) -> String {
    format!("{WORKING_PREFIX}{owner}")
}

/// The hash with a process's limited classes and its limits' sizes.
pub fn rules(owner: &str) -> String {
    format!("{}{owner}", own!("rules:"))
}

/// What a script looks at to learn whether an owner's jobs have slots, or belong to a paused class.
pub fn signs_of_waiting(owner: &str) -> [String; 3] {
    [format!("{GRANTS_PREFIX}{owner}"), PAUSED_CLASSES.to_owned(), HELD_LISTS.to_owned()]
}

/// The keys by which the idle capsules that serve one set of queues share the listening.
pub fn listeners_and_standby(queues_digest: &str) -> [String; 2] {
    [own!("listeners:"), own!("standby:")].map(|prefix| format!("{prefix}{queues_digest}"))
}

pub const WAKE_PREFIX: &str = own!("wake:");

// Sidekiq's own keys.
pub const QUEUES: &str = "queues";
pub const PAUSED: &str = "paused";
pub const SCHEDULE: &str = "schedule";
pub const RETRY: &str = "retry";
pub const DEAD: &str = "dead";
pub const SIDEKIQ_PROCESSES: &str = "processes";
pub const QUEUE_PREFIX: &str = "queue:";

pub fn queue(name: &str) -> String {
    format!("{QUEUE_PREFIX}{name}")
}
