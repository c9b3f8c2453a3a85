//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const SCHEDULER_ELECTION: &str = own!("seat:scheduler");
