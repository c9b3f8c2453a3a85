//! The one list of the features that attach to a worker's core, in the order in which the core calls them.

use std::sync::Arc;

use crate::core::hooks::Hooks;
use crate::features::{
    batch, cancel, debounce, drain, ending, evictions, history, limits, replicas, rerun, running, unique, waiter,
};
use crate::process::Process;

/// What some features keep beside their hooks, for their own threads.
pub(crate) struct Attached {
    pub limits: Arc<limits::Limits>,
    pub cancelled: Arc<cancel::Record>,
    pub drain: Arc<drain::DrainNotice>,
    pub inbox: Arc<running::Inbox>,
}

pub(crate) fn attach(hooks: &mut Hooks, process: &Process, owner: &str) -> Attached {
    evictions::attach(hooks);
    let limits = limits::attach(hooks, owner);
    rerun::attach(hooks);
    replicas::attach(hooks);
    let cancelled = cancel::attach(hooks);
    let inbox = running::attach(hooks, &cancelled.waker);
    let drain = drain::attach(hooks, owner);
    debounce::attach(hooks);
    unique::attach(hooks);
    batch::attach(hooks);
    waiter::attach(hooks);
    ending::attach(hooks);
    history::attach(hooks);
    hooks.chores.push(Box::new(process.cost_writer()));
    Attached { limits, cancelled, drain, inbox }
}
