//! The Lua scripts, each called by itself against one Redis. `cargo test --test lua` runs these.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

#[path = "../../src/build/link.rs"]
#[allow(dead_code, reason = "the build script reads the rest")]
mod link;
#[path = "../../src/build/signature.rs"]
#[allow(dead_code, reason = "the build script calls the rest")]
mod signature;

mod batches;
mod calling;
mod cron;
mod due_jobs;
mod history;
mod limits;
mod linking;
mod sources;
mod support;
mod unique;
mod working_set;
