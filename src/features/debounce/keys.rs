//! This feature's Redis keys.
#![allow(dead_code, reason = "only Lua uses them")]

use crate::core::store::keys::own;

pub const DEBOUNCE_PREFIX: &str = own!("debounce:");
