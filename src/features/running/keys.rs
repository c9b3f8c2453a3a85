//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const REQUESTS: &str = own!("requests");

pub fn answers(request: &str) -> String {
    format!("{}{request}", own!("answers:"))
}
