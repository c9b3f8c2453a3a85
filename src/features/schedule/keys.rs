//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const CLAIMS: &str = own!("claims");
pub const WITHDRAWN: &str = own!("claims:withdrawn");
pub const SCHEDULER_ELECTION: &str = own!("seat:scheduler");
