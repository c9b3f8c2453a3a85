//! This feature's Redis keys.
#![allow(dead_code, reason = "only Ruby uses them")]

use crate::core::store::keys::own;

pub const AUDIT: &str = own!("audit");
