//! What every job passes through.

pub mod admission;
pub mod error;
pub mod fetch;
pub mod job;
pub mod middleware;
pub mod outcome;
pub(crate) mod payload;
pub mod push;
pub mod recovery;
pub mod runtime;
pub mod store;
pub mod working_set;
