//! Failed jobs as an operator sees them: grouped by class and error, and retried or discarded by group.
//!
//! Redis only hands out pages and moves bytes. All reading of JSON happens here, so that no command takes long.

mod census;
mod chase;
mod entry;
mod groups;
mod keys;
mod place;
mod removal;
mod scan;
mod selection;

use serde::{Deserialize, Serialize};

pub use census::Filter;
pub use groups::{Details, Summary, details, summarize};
pub use selection::{Selection, SelectionTally};

/// Where a job counts as failed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Set {
    Retry,
    Dead,
    /// Its retry has come due, and waits for a paused class or queue.
    Held,
}

/// How many jobs each set has of some kind.
#[derive(Clone, Copy, Default, Serialize)]
struct SetCounts {
    retry: u64,
    dead: u64,
    held: u64,
}

impl SetCounts {
    fn add(&mut self, set: Set) {
        match set {
            Set::Retry => self.retry += 1,
            Set::Dead => self.dead += 1,
            Set::Held => self.held += 1,
        }
    }

    fn total(self) -> u64 {
        self.retry + self.dead + self.held
    }
}
