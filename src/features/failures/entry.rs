//! One member of the retry or dead set.

use super::Set;
use crate::core::payload::Payload;
use crate::core::runtime::clock;

/// These stand where a name would, so that such a group can be chosen like any other.
const UNREADABLE: &str = "(unreadable)";
const NO_NAME: &str = "(none)";

#[derive(Clone)]
pub(super) struct Failure {
    pub set: Set,
    pub score: f64,
    pub bytes: Vec<u8>,
}

/// A class and an error.
pub(super) type GroupName = (String, String);

pub(super) fn group_name(job: Option<&Payload>) -> GroupName {
    let class = job.map_or(Some(UNREADABLE.to_owned()), Payload::class);
    let error = job.and_then(|job| job.name("error_class"));
    (class.unwrap_or_else(|| NO_NAME.to_owned()), error.unwrap_or_else(|| NO_NAME.to_owned()))
}

impl Failure {
    /// When the job failed first and last. One that was killed before it ran has only the time of its death.
    pub fn failure_times(&self, job: Option<&Payload>) -> (Option<f64>, Option<f64>) {
        let time = |key| job?.time(key);
        let failed_at = time("failed_at").or_else(|| clock::seconds(self.score).filter(|_| self.set == Set::Dead));
        // A burial stamps a new `failed_at`, and leaves the `retried_at` of an earlier failure.
        let times = [failed_at, time("retried_at")].into_iter().flatten();
        (times.clone().reduce(f64::min), times.reduce(f64::max))
    }

    /// Sidekiq takes one off the count, so that a retry by hand uses up none of the job's own. `None` if Ruby must
    /// push it, as for a job whose deadline is to be lifted.
    pub fn with_retry_given_back(&self) -> Option<Vec<u8>> {
        let (job, mut bytes) =
            (Payload::read(&self.bytes).filter(|job| job.span("expires_in").is_none())?, self.bytes.clone());
        if let Some(span) = job.span("retry_count") {
            bytes.splice(span, job.get::<i64>("retry_count")?.checked_sub(1)?.to_string().into_bytes());
        }
        Some(bytes)
    }
}
