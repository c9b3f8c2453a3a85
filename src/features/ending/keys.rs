//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const UNDECIDED: &str = own!("undecided");
pub const COPY_PREFIX: &str = own!("copy:");
pub const CLAIMS: &str = own!("claims");
pub const WITHDRAWN: &str = own!("claims:withdrawn");
