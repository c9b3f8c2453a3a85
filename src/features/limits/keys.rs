//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const WAITING_INDEXES: [&str; 3] = [WAITING_QUEUES, PAUSED_CLASSES, HELD_LISTS];
pub const LAPSING: &str = own!("lapsing");
pub const LIMITER_PREFIX: &str = own!("limiter:");
