//! Moves scheduled jobs and retries to their queues as they come due.

pub(crate) mod claim;
mod clock_skew;
mod due;
pub(crate) mod keys;
mod mover;
mod open_batches;
mod ruby_handoff;

pub use due::SchedulerSettings;
pub(crate) use mover::{HEARTBEAT, Mover};
pub use ruby_handoff::{Pushed, RubyHandoff};
