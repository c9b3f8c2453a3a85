//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const CRON_ENTRIES: &str = own!("cron:entries");
pub const CRON_FILES: &str = own!("cron:files");
pub const CRON_PENDING: &str = own!("cron:pending");
pub const CRON_CLAIMS: &str = own!("cron:claims");
pub const CRON_DISABLED: &str = own!("cron:disabled");
pub const CRON_POLLED: &str = own!("cron:polled");
pub const CRON_ADDED: &str = own!("cron:added");
pub const CRON_REVISION: &str = own!("cron:revision");
pub const CRON_APP: &str = own!("cron:app");
