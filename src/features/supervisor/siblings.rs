//! Tells a worker which kinds of struck job the other workers of its supervisor are running.
//!
//! Kubernetes kills every process of a container when one runs out of memory, so those workers share their crashes.
//! Each kind has a file that all of them inherit, and a worker has a shared lock on it while it runs such a job. The
//! kernel drops a dead worker's locks, and nothing here waits.

use std::os::fd::OwnedFd;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::core::admission::{Neighbours, StruckJobs};

pub(super) struct Siblings {
    last_attempts: OwnedFd,
    others: OwnedFd,
}

impl Siblings {
    /// The files are in memory, since a container may have nowhere to write.
    #[cfg(target_os = "linux")]
    pub fn open() -> Option<Self> {
        let open = || rustix::fs::memfd_create("sidekiq-oxide", rustix::fs::MemfdFlags::CLOEXEC).ok();
        Some(Self { last_attempts: open()?, others: open()? })
    }

    /// Only Linux kills processes in groups.
    #[cfg(not(target_os = "linux"))]
    pub fn open() -> Option<Self> {
        None
    }
}

/// Where the kernel refuses these calls, each worker keeps apart only its own jobs.
impl Neighbours for Siblings {
    fn announce(&self, own: StruckJobs) {
        for (file, count) in [(&self.last_attempts, own.last_attempts), (&self.others, own.others)] {
            let operation = if count > 0 { FlockOperation::NonBlockingLockShared } else { FlockOperation::Unlock };
            let _ = fcntl_lock(file, operation);
        }
    }

    fn running(&self) -> StruckJobs {
        // A process's own locks never stand in its way, so this finds only another's.
        let count = |file| usize::from(matches!(fcntl_getlk(file, &Flock::from(FlockType::WriteLock)), Ok(Some(_))));
        StruckJobs { last_attempts: count(&self.last_attempts), others: count(&self.others) }
    }
}
