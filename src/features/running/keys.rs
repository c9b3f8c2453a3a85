//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const REQUESTS: &str = own!("requests");
pub const PROGRESS_PREFIX: &str = own!("progress:");

pub fn answers(request: &str) -> String {
    format!("{}{request}", own!("answers:"))
}
