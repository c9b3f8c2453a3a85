//! Every way in which a feature can attach to a worker's core. The core calls each list in order.

use std::sync::Arc;

use super::admission::Gate;
use super::fetch::{Follower, Sorter};
use super::recovery::upkeep::Chore;
use super::working_set::EffectKind;

#[derive(Default)]
pub(crate) struct Hooks {
    /// What Ruby may record at a job's end.
    pub effects: Vec<EffectKind>,
    /// Asked before a job runs. Where several stop it, the last has the word.
    pub gates: Vec<Arc<dyn Gate>>,
    /// Told by the fetch thread of changes to their keys.
    pub followers: Vec<Box<dyn Follower>>,
    /// Run by the upkeep thread.
    pub chores: Vec<Box<dyn Chore>>,
    /// Whoever fills the wait lists.
    pub sorter: Option<Box<dyn Sorter>>,
}
