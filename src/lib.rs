//! The Rust side of the sidekiq-oxide gem, in three layers. Each may use only those before it.
//!
//! 1. [`core`] is what every job passes through. It names no feature.
//! 2. [`features`] has a folder for each, which attaches to the core's hooks.
//! 3. The rest assembles them. A [`Process`] is what every process has, and a [`Worker`] what only a Sidekiq
//!    server has.
//!
//! It knows no Ruby. Threads block; there is no async runtime.

pub mod core;
mod feature_list;
pub mod features;
pub mod fleet;
mod health;
mod process;
mod worker;

pub use process::{Process, ProcessSettings};
pub use worker::{Worker, WorkerSettings};
