//! Leases, and the return of a dead process's jobs.

pub mod incidents;
pub(crate) mod lease;
pub(crate) mod orphans;
