//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const BACKLOG: &str = own!("backlog");
pub const SAMPLER_ELECTION: &str = own!("seat:sampler");

/// What each class cost in the period that began at this time.
pub fn costs(period_start: u64) -> String {
    format!("{}{period_start}", own!("costs:"))
}
