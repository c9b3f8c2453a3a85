//! This feature's Redis keys, beside the core's.
#![allow(dead_code, reason = "Lua and Ruby use some that Rust does not")]

pub(crate) use crate::core::store::keys::*;

pub const BATCH_FILLS: &str = own!("batch-fills");
pub const FILL_PREFIX: &str = own!("batch-fill:");
pub const BATCH_PREFIX: &str = own!("batch:");
pub const OPEN_BATCHES: &str = own!("batches:open");
pub const DEAD_BATCHES: &str = own!("batches:dead");
pub const BATCH_EXPIRIES: &str = own!("batches:expiries");
pub const OVERDUE_BATCHES: &str = own!("batches:overdue");
pub const CALLBACK_FAILURES: &str = own!("batches:failing-callbacks");
pub const DESCRIBED_BATCHES: &str = own!("batches:described");
pub const BATCHES_TO_CANCEL: &str = own!("batches:to-cancel");
pub const BATCH_TOTALS: &str = own!("batches:totals");
pub const BATCH_SUMMARIES: [&str; 2] = [OPEN_BATCHES, BATCH_TOTALS];

// What follows the id in the other keys of a batch, and of a fill.
pub const UNRUN_ENDING: &str = ":unrun";
pub const FAILED_ENDING: &str = ":failed";
pub const STEPS_ENDING: &str = ":steps";
pub const CALLBACKS_ENDING: &str = ":callbacks";
pub const INVALID_ENDING: &str = ":invalid";
pub const OPENED_ENDING: &str = ":opened";
