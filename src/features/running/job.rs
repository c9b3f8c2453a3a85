//! One running job, as the timer sees it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use crate::core::payload::Payload;
use crate::core::runtime::gvl::NativeThread;
use crate::features::cancel::Cancellations;

#[derive(Clone)]
pub(crate) struct RunningJob {
    pub token: u64,
    pub queue: String,
    /// `None` before a struck job's has been read, and once a peer has recovered the job.
    pub payload: Option<Arc<Vec<u8>>>,
    pub since: Instant,
    pub thread: NativeThread,
}

/// What people know a job by. For Active Job, the class is the wrapped one.
pub(super) struct Name {
    pub class: String,
    pub jid: String,
}

impl RunningJob {
    pub(super) fn name(&self) -> Name {
        let payload = self.payload.as_ref().and_then(|payload| Payload::read(payload));
        let class = payload.as_ref().and_then(Payload::class).unwrap_or_else(|| "(no-class)".to_owned());
        let jid = payload.and_then(|payload| payload.name("jid")).unwrap_or_else(|| "(no-jid)".to_owned());
        Name { class, jid }
    }

    /// Whether it goes by this id, in any of the ways that a cancellation names a job.
    pub(super) fn has_id(&self, id: &str) -> bool {
        let mut only_this = Cancellations::default();
        only_this.add(id.into(), u64::MAX);
        self.is_among(&only_this)
    }

    pub fn is_among(&self, cancellations: &Cancellations) -> bool {
        self.payload.as_ref().is_some_and(|payload| cancellations.include(payload))
    }
}

/// As it can stand in a log line.
impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} job {}", self.class.escape_debug(), self.jid.escape_debug())
    }
}
