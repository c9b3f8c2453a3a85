//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const UNDECIDED: &str = own!("undecided");
