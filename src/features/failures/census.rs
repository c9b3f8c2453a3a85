//! Visits each job that counts as failed, once.

use std::collections::HashSet;

use serde::Deserialize;

use super::entry::{Entry, JobId, Names};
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
    /// Any name that a job goes by.
    class: Option<String>,
    /// Only its group's, so that the group of a class that also delivers mail can be chosen without that mail.
    group: Option<String>,
    error: Option<String>,
    set: Option<Set>,
}

pub(super) struct Failure<'a> {
    pub id: JobId,
    pub set: Set,
    pub names: Names,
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
                let Some(names) = has_failed.then(|| Names::of(job)) else { continue };
                if self.matches(set, &names) && seen.insert(entry.id(job)) {
                    visit(&Failure { id: entry.id(job), set, names, entry, job });
                }
            }
        }
        Ok(true)
    }

    fn matches(&self, set: Set, names: &Names) -> bool {
        self.set.is_none_or(|wanted| wanted == set)
            && self.class.as_ref().is_none_or(|wanted| names.goes_by(wanted))
            && self.group.as_ref().is_none_or(|wanted| wanted == names.group())
            && self.error.as_ref().is_none_or(|wanted| *wanted == names.error)
    }
}
