//! `sidekiq_limit`, `sidekiq_fair` and `Limiter`.
//!
//! A job of a class with such rules leaves its queue in order (`lua/divert.lua`), gets its keys from Ruby
//! (`classifier.rs`), and waits in a list with the jobs that have the same ones (`lua/wait_lists.lua`). A fetch takes it
//! from there together with its slots (`lua/take.lua`), and its settlement frees them (`lua/holds.lua`).
//!
//! The jobs of a paused class leave their queue in the same step, for lists of their own (`lua/held.lua`).

pub(crate) mod census;
mod classifier;
pub(crate) mod keys;
pub mod limiter;
mod rules;

pub use classifier::Classifier;
pub use rules::Rules;
pub(crate) use rules::{Rule, RuleLog, RuleWriter};

/// Builds a [`Script`](crate::core::store::Script) from the files that keep the wait lists, and then the named ones, which lie beside the caller.
macro_rules! wait_list_script {
    ($($file:literal),+) => {
        $crate::core::store::script!(
            "../../features/limits/lua/slots.lua",
            "../../features/limits/lua/wait_state.lua",
            "../../features/limits/lua/wait_lists.lua",
            "../../features/limits/lua/holds.lua",
            "../../features/limits/lua/held.lua",
            $($file),+
        )
    };
}
pub(crate) use wait_list_script;

/// The same as text, for a script that Ruby sends. Its prelude takes the key [`NEVER_SET`].
macro_rules! wait_list_source {
    ($($file:literal),+) => {
        concat!(
            include_str!("../../core/store/prelude.lua"),
            include_str!("../../features/limits/lua/slots.lua"),
            include_str!("../../features/limits/lua/wait_state.lua"),
            include_str!("../../features/limits/lua/wait_lists.lua"),
            include_str!("../../features/limits/lua/holds.lua"),
            include_str!("../../features/limits/lua/held.lua"),
            $(include_str!($file)),+
        )
    };
}
pub(crate) use wait_list_source;

/// Returns a queue's waiting and held jobs to it, or deletes them. Ruby sends this on Sidekiq's own connection, as the
/// API that clears a queue does.
pub const RELEASE_SCRIPT: &str = wait_list_source!(
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "../ending/lua/end_job.lua",
    "lua/release.lua"
);
/// Returns the held jobs of a class that has been resumed to their queue.
pub const RESUME_SCRIPT: &str = wait_list_source!("lua/resume.lua");
/// The first key of every script with a prelude.
pub const NEVER_SET: &str = keys::NEVER_SET;
