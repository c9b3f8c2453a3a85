//! Leases, the return of a dead process's jobs, and the other upkeep that each renewal starts.

pub mod incidents;
pub(crate) mod lease;
pub(crate) mod orphans;
pub(crate) mod upkeep;
