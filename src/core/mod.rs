//! What every job passes through. It names no feature: those attach through `hooks`, and as links of `middleware`.
//!
//! The one exception is wait lists, which `fetch/wait_lists.rs` explains.

pub mod admission;
pub mod error;
pub mod fetch;
pub(crate) mod hooks;
pub mod job;
pub mod middleware;
pub mod outcome;
pub(crate) mod payload;
pub mod push;
pub mod recovery;
pub mod runtime;
pub mod store;
pub mod working_set;
