//! This feature's Redis keys, beside the core's.

pub(crate) use crate::core::store::keys::*;

pub const BATCH_FILLS: &str = own!("batch-fills");
pub const BATCH_EXPIRIES: [&str; 2] = [own!("batches:expiries"), own!("batches:overdue")];
pub const BATCH_SUMMARIES: [&str; 2] = [own!("batches:open"), own!("batches:totals")];
