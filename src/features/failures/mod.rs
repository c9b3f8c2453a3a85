//! The retry and dead sets as an operator sees them: grouped by class and error, and retried or discarded by group.
//!
//! Redis only hands out pages and moves bytes. All reading of JSON happens here, so that no command takes long.

mod entry;
mod groups;
mod scan;
mod selection;

use serde::{Deserialize, Serialize};

pub use groups::{Summary, summarize};
pub use selection::{Filter, Selection, SelectionTally};

use crate::core::store::keys;

/// Where Sidekiq keeps a job that has failed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Set {
    Retry,
    Dead,
}

impl Set {
    const BOTH: [Self; 2] = [Self::Retry, Self::Dead];

    fn key(self) -> &'static str {
        match self {
            Self::Retry => keys::RETRY,
            Self::Dead => keys::DEAD,
        }
    }
}

/// How many entries each set has of some kind.
#[derive(Clone, Copy, Default, Serialize)]
struct SetCounts {
    retry: u64,
    dead: u64,
}

impl SetCounts {
    fn add(&mut self, set: Set) {
        match set {
            Set::Retry => self.retry += 1,
            Set::Dead => self.dead += 1,
        }
    }

    fn total(self) -> u64 {
        self.retry + self.dead
    }
}
