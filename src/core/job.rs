//! What a link sees of a job, and what it can ask for.

use std::borrow::Cow;

use crate::core::runtime::clock;

/// A top-level value of a job hash. Arguments are never converted.
pub enum Field<'a> {
    /// A string.
    Text(Cow<'a, str>),
    /// An integer or a float.
    Number(f64),
    /// Anything else but nil.
    Other,
}

/// The entries of a Ruby hash with string keys.
#[derive(Default)]
pub struct Fields<'a>(pub Vec<(&'a [u8], Field<'a>)>);

impl Fields<'_> {
    fn get(&self, key: &str) -> Option<&Field<'_>> {
        self.0.iter().find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| value)
    }

    /// Whether the key is there, with a value other than nil.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether a job has only what Sidekiq gives every job, and so nothing that a feature could look for.
    pub fn are_only_sidekiqs(&self) -> bool {
        self.0.iter().all(|(name, _)| {
            matches!(
                *name,
                b"class" | b"wrapped" | b"args" | b"queue" | b"jid" | b"retry" | b"created_at" | b"enqueued_at"
            )
        })
    }

    /// The value, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        if let Field::Text(text) = self.get(key)? { Some(text) } else { None }
    }

    /// The value, if it is a number.
    pub fn number(&self, key: &str) -> Option<f64> {
        if let Field::Number(number) = self.get(key)? { Some(*number) } else { None }
    }

    /// A timestamp in either of Sidekiq's units, as seconds since the epoch.
    pub fn time(&self, key: &str) -> Option<f64> {
        clock::seconds(self.number(key)?)
    }
}

/// A job that is about to run or to be pushed.
pub struct Job<'a> {
    /// Its queue's name.
    pub queue: Cow<'a, str>,
    /// Its class; for Active Job, the wrapped one. For a job that is about to run it is its label in the metrics, which
    /// for a mail is the mailer's action.
    pub class: Cow<'a, str>,
    /// The job hash.
    pub fields: Fields<'a>,
    /// For a push: the trace context of the code that pushes, and `due` from the scheduler.
    pub ambient: Fields<'a>,
}

impl Job<'_> {
    /// Sidekiq pushes a job again when it comes due, is retried or was interrupted.
    pub fn is_pushed_again(&self) -> bool {
        self.ambient.has("due") || self.fields.has("enqueued_at") || self.fields.has("retry_count")
    }

    /// Seconds spent in the queue.
    pub fn latency(&self) -> Option<f64> {
        self.fields.time("enqueued_at").map(|enqueued| (clock::now() - enqueued).max(0.0))
    }
}

/// What the links ask of Ruby.
#[derive(Default)]
pub struct Edits {
    /// Entries to set in the job hash.
    pub set: Vec<(&'static str, Field<'static>)>,
}
