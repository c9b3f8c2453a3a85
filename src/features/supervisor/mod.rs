//! Several workers from one command. `parent` is the supervisor, `worker` runs in each process that it forks, and
//! `channel` joins the two. With `refork_after`, a warm worker leaves a template, which forks in the supervisor's place.

mod birth;
mod channel;
mod parent;
mod siblings;
mod worker;

use std::time::Duration;

pub use parent::{Step, Supervisor, SupervisorSettings};
pub(crate) use worker::{Supervised, metrics_address, report_boot, report_stop, siblings};
pub use worker::{
    Template, TemplateStep, is_supervised, must_retire, register, report_drain, report_retired, request_replacement,
};

/// What a worker gets beyond Sidekiq's shutdown timeout, before it is killed. After that timeout Sidekiq waits 3 s for
/// its threads, and we 2 s for Redis and 3 s for the last spans.
const EXIT_GRACE: Duration = Duration::from_secs(10);
