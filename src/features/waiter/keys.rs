//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const WAITER_PREFIX: &str = own!("waiter:");

pub fn waiter_seen(key: &str) -> String {
    format!("{}{key}", own!("seen:"))
}
