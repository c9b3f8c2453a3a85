//! Visits each job that counts as failed, once.

use std::collections::HashSet;

use serde::Deserialize;

use super::entry::{Entry, JobId, group_name};
use super::place::{Pauses, Place};
use super::scan::Scan;
use super::{Set, keys};
use crate::core::error::Result;
use crate::core::payload::Payload;
use crate::core::runtime::Waker;
use crate::core::store::Pool;

/// Which jobs to choose. What is left out matches all.
#[derive(Default, Deserialize)]
pub struct Filter {
    class: Option<String>,
    error: Option<String>,
    set: Option<Set>,
}

pub(super) struct Failure<'a> {
    pub id: JobId,
    pub set: Set,
    pub entry: &'a Entry,
    pub job: Option<&'a Payload<'a>>,
}

impl Filter {
    /// False if the waker was interrupted first.
    pub(super) fn visit(&self, pool: &Pool, waker: &Waker, mut visit: impl FnMut(&Failure)) -> Result<bool> {
        let pauses = Pauses::read(pool)?;
        let (mut scan, mut seen) = (Scan::of_failures(&pauses), HashSet::new());
        while let Some(page) = scan.next_page(pool)? {
            if waker.interrupted() {
                return Ok(false);
            }
            let set = match page.place {
                Place::Sorted(keys::RETRY) => Set::Retry,
                Place::Sorted(_) => Set::Dead,
                _ => Set::Held,
            };
            for entry in &page.entries {
                let job = Payload::read(&entry.bytes);
                let job = job.as_ref();
                let has_failed =
                    set != Set::Held || job.is_some_and(|job| job.span("error_class").is_some() && pauses.hold(job));
                if has_failed && self.matches(set, job) && seen.insert(entry.id(job)) {
                    visit(&Failure { id: entry.id(job), set, entry, job });
                }
            }
        }
        Ok(true)
    }

    fn matches(&self, set: Set, job: Option<&Payload>) -> bool {
        let (class, error) = group_name(job);
        self.set.is_none_or(|wanted| wanted == set)
            && self.class.as_ref().is_none_or(|wanted| *wanted == class)
            && self.error.as_ref().is_none_or(|wanted| *wanted == error)
    }
}
