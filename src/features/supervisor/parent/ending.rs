//! How a worker's process ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Signal, WaitStatus};

/// Unknown if other code in this process waited for the child first.
#[derive(Clone, Copy)]
pub(super) struct ChildEnding(Option<ExitStatus>);

impl ChildEnding {
    pub const UNKNOWN: Self = Self(None);

    pub fn is_success(self) -> bool {
        self.exit_status() == 0
    }

    /// As a shell would report it.
    pub fn exit_status(self) -> i32 {
        self.0.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))).unwrap_or(1)
    }

    pub fn is_by_sigkill(self) -> bool {
        self.0.and_then(|status| status.signal()) == Some(Signal::KILL.as_raw())
    }
}

impl From<WaitStatus> for ChildEnding {
    fn from(status: WaitStatus) -> Self {
        Self(Some(ExitStatus::from_raw(status.as_raw())))
    }
}

impl fmt::Display for ChildEnding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0.map(|status| (status, status.code())) {
            Some((_, Some(code))) => write!(formatter, "exited with status {code}"),
            // The standard library's words are such as "signal: 9 (SIGKILL)".
            Some((status, None)) => write!(formatter, "was killed by {}", status.to_string().replace(':', "")),
            None => formatter.write_str("ended, and the app's own code took its exit status"),
        }
    }
}
