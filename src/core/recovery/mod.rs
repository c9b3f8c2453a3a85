//! Leases, and the return of a dead process's jobs.

pub(crate) mod incidents;
pub(crate) mod lease;
pub(crate) mod orphans;
