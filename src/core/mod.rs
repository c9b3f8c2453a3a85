//! What every job passes through.

pub mod admission;
pub(crate) mod error;
pub mod fetch;
pub mod job;
pub mod middleware;
pub(crate) mod outcome;
pub(crate) mod payload;
pub mod push;
pub(crate) mod recovery;
pub(crate) mod runtime;
pub(crate) mod store;
pub(crate) mod working_set;
