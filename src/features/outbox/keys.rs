//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Only Lua and Ruby use them")]

use crate::core::store::keys::*;

/// Before a database's key: the worker that sweeps it.
pub const SWEEPER_PREFIX: &str = own!("seat:outbox:");
/// Written first by each send, to learn whether Redis takes writes at all.
pub const OUTBOX_WRITE: &str = own!("outbox");
