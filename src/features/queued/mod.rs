//! Every list in which a queue's job can wait, for Sidekiq's API.
//!
//! On stock that is `queue:<name>` alone. Limits, fair shares and paused classes set jobs aside in other lists, which
//! `lua/lists.lua` names.

use crate::features::limits::wait_list_source;

/// Counts, lists and removes a queue's jobs. Ruby sends it on Sidekiq's own connection, as the rest of that API does.
pub const SCRIPT: &str = wait_list_source!(
    "../limits/lua/removal.lua",
    "../limits/lua/queue_census.lua",
    "../unique/lock.lua",
    "../batch/lua/batch.lua",
    "../batch/lua/events.lua",
    "../batch/lua/progress.lua",
    "../ending/lua/end_job.lua",
    "lua/lists.lua",
    "lua/queued.lua"
);
