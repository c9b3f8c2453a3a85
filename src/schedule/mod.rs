//! Scheduled jobs, retries and cron.

mod claim;
mod courier;
pub mod cron;
mod due;
mod mover;

pub use courier::Courier;
pub use due::SchedulerSettings;
pub(crate) use mover::Mover;
