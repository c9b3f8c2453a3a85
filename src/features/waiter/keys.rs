//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const ANY_TRACKED: &str = own!("any-tracked");
pub const WAITER_PREFIX: &str = own!("waiter:");

pub fn waiter_seen(key: &str) -> String {
    format!("{}{key}", own!("seen:"))
}
