//! This feature's Redis keys.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

use crate::core::store::keys::own;

pub const LOCK_PREFIX: &str = own!("unique:");
pub const UNIQUE_TURN_PREFIX: &str = own!("unique-turn:");
pub const UNIQUE_LINE_PREFIX: &str = own!("unique-line:");
pub const UNIQUE_DEADLINE_PREFIX: &str = own!("unique-deadline:");
pub const ANY_UNIQUE: &str = own!("any-unique");
