//! Several workers from one command. `parent` is the supervisor, `worker` runs in each process that it forks, and
//! `channel` joins the two.

mod channel;
mod parent;
mod siblings;
mod worker;

use std::time::Duration;

pub use parent::{Step, Supervisor, SupervisorSettings};
pub(crate) use worker::{Supervised, metrics_address, report_boot, report_stop, siblings};
pub use worker::{is_supervised, register, request_replacement};

/// What a worker gets beyond Sidekiq's shutdown timeout, before it is killed. After that timeout Sidekiq waits 3 s for
/// its threads, and we 2 s for Redis and 3 s for the last spans.
const EXIT_GRACE: Duration = Duration::from_secs(10);
