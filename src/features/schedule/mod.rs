//! Scheduled jobs, retries and cron.

mod claims;
mod clock_skew;
mod due;
mod due_set;
pub(crate) mod keys;
mod mover;
mod ruby_handoff;

pub use due::SchedulerSettings;
pub(crate) use mover::Mover;
pub use ruby_handoff::{Pushed, RubyHandoff};
