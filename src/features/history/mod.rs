//! `history`: a record of each ended attempt, within a budget of Redis's memory.
//!
//! A record is a line of text. A worker sends those of each group of acks just ahead of it (`recorder.rs`), and a
//! script that removes or recovers a job writes its own (`lua/witness.lua`). They gather in an inbox, which some
//! worker packs into a compressed and indexed segment (`keeper.rs`). The oldest segments go, but their ids stay for
//! longer, to tell a job that is too old from one that never was.

mod filter;
mod index;
mod keeper;
pub(crate) mod keys;
mod reader;
mod record;
mod recorder;
mod segment;

use std::sync::Arc;

use serde::Deserialize;

use crate::core::error::Result;
use crate::core::fetch::Fetcher;
use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::Routine;
use crate::core::runtime::Waker;
use crate::core::runtime::service::Service;
use crate::core::store::{Store, args, scripts};
pub use reader::{Query, Reading};

/// The settings of a worker that keeps the history.
#[derive(Deserialize)]
pub(crate) struct HistorySettings {
    bytes: u64,
    filter: filter::Filter,
}

/// Failures are kept apart from the other records, so that they can be kept for longer.
const LANES: [&str; 2] = ["usual", "failed"];

/// Any worker removes a history that none has kept for a week.
pub(crate) fn attach(hooks: &mut Hooks) {
    hooks
        .chores
        .push(Box::new(Routine::OnSign(keys::HISTORY, |redis, _| scripts::history::ABANDON.invoke(redis, &args! {}))));
}

/// Has the fetcher's attempts recorded, and starts the thread that packs them.
pub(crate) fn start(settings: HistorySettings, owner: &str, store: &Arc<Store>, fetcher: &Fetcher) -> Result<Service> {
    let waker = Waker::default();
    let keeper = keeper::Keeper::new(&settings, store)?;
    fetcher.keep_journal(Box::new(recorder::Recorder::new(settings.filter, owner, waker.clone())));
    Service::start("history", &store.diagnostics, waker, keeper)
}
