//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const WAITING_INDEXES: [&str; 3] = [WAITING_QUEUES, PAUSED_CLASSES, HELD_LISTS];
pub const UNCLASSIFIED_PREFIX: &str = own!("unclassified:");
pub const CLASSIFIER_PREFIX: &str = own!("classifier:");
pub const WAIT_LIST_PREFIX: &str = own!("wait-list:");
pub const WAIT_LISTS_PREFIX: &str = own!("wait-lists:");
pub const TURNS_PREFIX: &str = own!("turns:");
pub const READY_PREFIX: &str = own!("ready:");
pub const SLOTS_PREFIX: &str = own!("slots:");
pub const BLOCKED_PREFIX: &str = own!("blocked:");
pub const BLOCKED_QUEUES_PREFIX: &str = own!("blocked-queues:");
pub const BLOCKED_COUNTS_PREFIX: &str = own!("blocked-counts:");
pub const SERVED_PREFIX: &str = own!("served:");
pub const GRANT_OWNERS: &str = own!("holders");
pub const HELD_FIRST_PREFIX: &str = own!("held-first:");
pub const HELD_PREFIX: &str = own!("held:");
pub const KEY_SALTS: &str = own!("key-salts");
pub const LAPSING: &str = own!("lapsing");
pub const LIMITER_PREFIX: &str = own!("limiter:");
pub const KEY_NOTES_PREFIX: &str = own!("key-notes:");
pub const SNOOZED: &str = own!("snoozed");
pub const HEADS: &str = own!("heads");
pub const HEAD_REVIEW: &str = own!("heads:review");
pub const WAITING_KEYS: &str = own!("heads:awaited");
pub const WAITING_KEY_TEXTS: &str = own!("heads:texts");
pub const LINE_QUEUES_PREFIX: &str = own!("line-queues:");
