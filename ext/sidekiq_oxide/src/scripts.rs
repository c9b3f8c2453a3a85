//! The Lua scripts that Ruby sends on Sidekiq's own connection, and the constants that they take.

use magnus::{Error, Module, RModule};
use oxide::features::{batch, cancel, ending, limits, queued, unique};

pub fn define(native: RModule) -> Result<(), Error> {
    native.const_set("BATCH_EDIT_SCRIPT", batch::EDIT_SCRIPT)?;
    native.const_set("BATCH_FILL_SCRIPT", batch::FILL_SCRIPT)?;
    native.const_set("CANCELLATION_LIFE", cancel::LIFE.as_secs())?;
    native.const_set("CANCEL_RECORD_SCRIPT", cancel::RECORD_SCRIPT)?;
    native.const_set("CANCEL_SEARCH_SCRIPT", cancel::SEARCH_SCRIPT)?;
    native.const_set("ENDING_SCRIPT", ending::API_SCRIPT)?;
    native.const_set("MOST_CANCELLATIONS", cancel::MOST_REMEMBERED)?;
    native.const_set("NEVER_SET", limits::NEVER_SET)?;
    native.const_set("QUEUED_SCRIPT", queued::SCRIPT)?;
    native.const_set("RELEASE_SCRIPT", limits::RELEASE_SCRIPT)?;
    native.const_set("RESUME_SCRIPT", limits::RESUME_SCRIPT)?;
    native.const_set("UNIQUE_EDIT_SCRIPT", unique::EDIT_SCRIPT)?;
    native.const_set("UNIQUE_PUSH_SCRIPT", unique::PUSH_SCRIPT)
}
