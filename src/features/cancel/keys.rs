//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const CANCELLED: &str = own!("cancelled");
pub const CANCELLED_BATCHES: &str = own!("batches:cancelled");
