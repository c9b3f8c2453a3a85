//! Scheduled jobs, retries and cron.

mod claim;
pub mod cron;
mod due;
mod mover;
mod ruby_handoff;

pub use due::SchedulerSettings;
pub(crate) use mover::Mover;
pub use ruby_handoff::RubyHandoff;
