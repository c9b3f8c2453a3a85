//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const REPLICATION_PROBE: &str = own!("replication-probe");
pub const STARTED_COPY_PREFIX: &str = own!("started-copy:");
