//! A job as Redis has it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;

use crate::core::payload::Payload;
use crate::features::mail;

/// These stand where a name would, so that such a group can be chosen like any other.
const UNREADABLE: &str = "(unreadable)";
const NO_NAME: &str = "(none)";
const LONGEST_MAIL_NAME: usize = 400;

#[derive(Clone)]
pub(super) struct Entry {
    /// In a sorted set.
    pub score: f64,
    pub bytes: Vec<u8>,
}

/// The same through all of a job's retries, and in every process of one build.
pub(super) type JobId = u64;

/// What a failed job is grouped and chosen by.
pub(super) struct Names {
    pub class: String,
    mail: Option<String>,
    pub error: String,
}

#[derive(Deserialize)]
struct ActiveJob {
    job_id: String,
}

impl Names {
    pub fn of(job: Option<&Payload>) -> Self {
        let or_none = |name: Option<String>| name.filter(|name| !name.is_empty()).unwrap_or_else(|| NO_NAME.to_owned());
        Self {
            class: or_none(job.map_or(Some(UNREADABLE.to_owned()), Payload::class)),
            mail: job.and_then(mail::name_of).map(|name| name.chars().take(LONGEST_MAIL_NAME).collect()),
            error: or_none(job.and_then(|job| job.name("error_class"))),
        }
    }

    /// With the error, this names the job's group.
    pub fn group(&self) -> &str {
        self.mail.as_deref().unwrap_or(&self.class)
    }

    /// A mail goes by its action, by its mailer, and by the class that delivers it.
    pub fn goes_by(&self, name: &str) -> bool {
        self.class == name || self.group() == name || self.group().split('#').next() == Some(name)
    }
}

/// `retry_on` gives an Active Job a new jid, and changes its arguments' hash.
pub(super) fn active_job_id(job: &Payload) -> Option<String> {
    job.span("wrapped").and_then(|_| job.get::<(ActiveJob,)>("args")).map(|(job,)| job.job_id)
}

impl Entry {
    /// An app may give several jobs one jid, so their class and arguments count too.
    pub fn id(&self, job: Option<&Payload>) -> JobId {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        match (job.and_then(active_job_id), job) {
            (Some(id), _) => hasher.hash_one(id),
            (None, Some(job)) if job.span("jid").is_some() => {
                hasher.hash_one(["jid", "class", "args"].map(|key| job.raw(key)))
            }
            _ => hasher.hash_one(&self.bytes),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn id(json: &str) -> JobId {
        Entry { score: 0.0, bytes: json.into() }.id(Payload::read(json.as_bytes()).as_ref())
    }

    #[test]
    fn a_job_keeps_its_id_through_retries_and_shares_it_with_no_other() {
        let first = id(r#"{"jid":"a","class":"A","args":[1],"retry_count":0}"#);
        assert_eq!(first, id(r#"{"oxide_started":true,"class":"A","args":[1],"jid":"a","retry_count":1}"#));
        assert_ne!(first, id(r#"{"jid":"a","class":"A","args":[2],"retry_count":0}"#));
        assert_eq!(
            id(r#"{"jid":"a","wrapped":"A","args":[{"job_id":"x","executions":1}]}"#),
            id(r#"{"jid":"b","wrapped":"A","args":[{"job_id":"x","executions":2}]}"#)
        );
    }
}
