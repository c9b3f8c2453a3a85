//! This feature's Redis keys, beside the core's. Their own `v1` is the version of the records and segments in them.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const HISTORY: &str = own!("history:v1:state");
pub const HISTORY_FILTER: &str = own!("history:v1:filter");
pub const HISTORY_INBOX_PREFIX: &str = own!("history:v1:inbox:");
pub const HISTORY_SHELF_PREFIX: &str = own!("history:v1:shelf:");
pub const HISTORY_SEGMENT_PREFIX: &str = own!("history:v1:segment:");
pub const HISTORY_IDS_PREFIX: &str = own!("history:v1:ids:");
