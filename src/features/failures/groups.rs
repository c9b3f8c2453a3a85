//! Counts the failed jobs by class and error, and within a group by message.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::census::{Failure, Filter};
use super::entry::Names;
use super::{Set, SetCounts};
use crate::core::error::Result;
use crate::core::runtime::{Waker, clock};
use crate::core::store::Pool;
use crate::features::encryption::PREFIX as ENCRYPTED;

const MOST_GROUPS: usize = 1000;
const MOST_MESSAGES: usize = 1000;
const MOST_JOBS: usize = 1000;
const LONGEST_MESSAGE: usize = 500;

/// All the groups at one moment.
#[derive(Serialize)]
pub struct Summary {
    /// Largest first.
    groups: Vec<Group>,
    /// The jobs for whose group there was no room.
    ungrouped: u64,
}

#[derive(Default, Serialize)]
struct Group {
    /// For mail, the action, as in `UserMailer#welcome`.
    class: String,
    error: String,
    count: u64,
    #[serde(flatten)]
    counts: SetCounts,
    first_at: Option<f64>,
    last_at: Option<f64>,
    /// How many of its jobs have the text that was searched for.
    matches: u64,
    /// Whether its jobs have more than one message.
    messages_differ: bool,
    #[serde(skip)]
    first_message: Option<String>,
    /// Of those that match, the job that failed last.
    example: Option<Example>,
}

/// The jobs of one group that have the text that was searched for.
#[derive(Default, Serialize)]
pub struct Details {
    matches: u64,
    /// Each with its count, the commonest first.
    messages: Vec<(String, u64)>,
    /// Those that failed last, the latest first.
    jobs: Vec<Example>,
}

#[derive(Serialize)]
struct Example {
    /// For a mail, the one that delivers it.
    class: String,
    set: Set,
    score: f64,
    jid: Option<String>,
    queue: Option<String>,
    failed_at: Option<f64>,
    /// The error's, or the start of an unreadable entry, up to its arguments.
    message: Option<String>,
}

/// The groups in which some job's class, error or message has the text. `None` if the waker was interrupted.
pub fn summarize(pool: &Pool, filter: &Filter, text: &str, waker: &Waker) -> Result<Option<Summary>> {
    let (mut groups, mut ungrouped, text) = (BTreeMap::<_, Group>::new(), 0, text.to_lowercase());
    let is_complete = filter.visit(pool, waker, |failure| {
        let name = (failure.names.group().to_owned(), failure.names.error.clone());
        if groups.len() < MOST_GROUPS || groups.contains_key(&name) {
            groups.entry(name).or_default().add(failure, &text);
        } else {
            ungrouped += 1;
        }
    })?;
    let groups = groups.into_iter().map(|((class, error), group)| Group { class, error, ..group });
    let mut groups: Vec<_> = groups.filter(|group| group.matches > 0).collect();
    groups.sort_by_key(|group| Reverse(group.count));
    Ok(is_complete.then_some(Summary { groups, ungrouped }))
}

/// `None` if the waker was interrupted.
pub fn details(pool: &Pool, filter: &Filter, text: &str, waker: &Waker) -> Result<Option<Details>> {
    let (mut details, mut messages, text) = (Details::default(), BTreeMap::<String, u64>::new(), text.to_lowercase());
    let is_complete = filter.visit(pool, waker, |failure| {
        let message = failure.message();
        if !failure.has_text(message.as_deref(), &text) {
            return;
        }
        let job = Example::of(failure, message);
        let message = job.message.clone().unwrap_or_default();
        if messages.len() < MOST_MESSAGES || messages.contains_key(&message) {
            *messages.entry(message).or_default() += 1;
        }
        details.matches += 1;
        details.jobs.push(job);
        if details.jobs.len() == 2 * MOST_JOBS {
            keep_latest(&mut details.jobs);
        }
    })?;
    keep_latest(&mut details.jobs);
    details.messages = messages.into_iter().collect();
    details.messages.sort_by_key(|(_, count)| Reverse(*count));
    Ok(is_complete.then_some(details))
}

fn keep_latest(jobs: &mut Vec<Example>) {
    jobs.sort_by(|a, b| b.failed_at.unwrap_or_default().total_cmp(&a.failed_at.unwrap_or_default()));
    jobs.truncate(MOST_JOBS);
}

impl Group {
    fn add(&mut self, failure: &Failure, text: &str) {
        let ((first_at, last_at), message) = (failure.times(), failure.message());
        self.counts.add(failure.set);
        self.count = self.counts.total();
        self.first_at = self.first_at.into_iter().chain(first_at).reduce(f64::min);
        self.last_at = self.last_at.into_iter().chain(last_at).reduce(f64::max);
        if self.count == 1 {
            self.first_message.clone_from(&message);
        }
        self.messages_differ |= self.first_message != message;
        if failure.has_text(message.as_deref(), text) {
            self.matches += 1;
            if self.example.as_ref().is_none_or(|example| last_at > example.failed_at) {
                self.example = Some(Example::of(failure, message));
            }
        }
    }
}

impl Example {
    fn of(failure: &Failure, message: Option<String>) -> Self {
        Self {
            class: failure.names.class.clone(),
            set: failure.set,
            score: failure.entry.score,
            jid: failure.job.and_then(|job| job.name("jid")),
            queue: failure.job.and_then(|job| job.name("queue")),
            failed_at: failure.times().1,
            message: message.map(|message| message.chars().take(LONGEST_MESSAGE).collect()),
        }
    }
}

impl Failure<'_> {
    /// When the job failed first and last. One that was killed before it ran has only the time of its death.
    fn times(&self) -> (Option<f64>, Option<f64>) {
        let time = |key| self.job?.time(key);
        let death = || clock::seconds(self.entry.score).filter(|_| self.set == Set::Dead);
        // A burial stamps a new `failed_at`, and leaves the `retried_at` of an earlier failure.
        let times = [time("failed_at").or_else(death), time("retried_at")].into_iter().flatten();
        (times.clone().reduce(f64::min), times.reduce(f64::max))
    }

    /// Of an encrypted message only the prefix is left: each ciphertext differs, and could match any text.
    fn message(&self) -> Option<String> {
        let message = match self.job {
            Some(job) => job.get::<String>("error_message")?,
            None => String::from_utf8_lossy(&self.entry.bytes).split(r#""args""#).next()?.to_owned(),
        };
        Some(if message.starts_with(ENCRYPTED) { ENCRYPTED.to_owned() } else { message })
    }

    /// The text is in lower case.
    fn has_text(&self, message: Option<&str>, text: &str) -> bool {
        text.is_empty() || {
            let (Names { class, error, .. }, group) = (&self.names, self.names.group());
            format!("{group} {class} {error} {}", message.unwrap_or_default()).to_lowercase().contains(text)
        }
    }
}
