//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const DRAIN: &str = own!("drain");
