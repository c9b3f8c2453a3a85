//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const SELECTIONS: &str = own!("selections");
pub const SELECTION_PREFIX: &str = own!("selection:");
