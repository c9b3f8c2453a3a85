//! Several workers from one command. `parent` is the supervisor, `worker` runs in each process that it forks, and
//! `channel` joins the two.

mod channel;
mod parent;
mod siblings;
mod worker;

use std::time::Duration;

pub(crate) use parent::forbids_threads;
pub use parent::{Step, Supervisor, SupervisorSettings, allow_threads, forbid_threads};
pub use worker::{is_supervised, register, request_replacement};
pub(crate) use worker::{metrics_address, report_boot, report_stop, siblings};

/// What a worker gets beyond Sidekiq's shutdown timeout, before it is killed. After that timeout Sidekiq waits 3 s for
/// its threads, and we 2 s for Redis and 3 s for the last spans.
const EXIT_GRACE: Duration = Duration::from_secs(10);
