//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const SENT_PREFIX: &str = own!("sent:");
