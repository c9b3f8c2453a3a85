//! What happens in Redis, beside the ack, when a job ends.
//!
//! Ruby records each part as an array that begins with its kind. Whoever owns that kind reads the array, and has Lua
//! that applies it. The core only carries a feature's kind and values from the one to the other.

use std::time::Duration;

use crate::core::outcome::Outcome;
use crate::core::store::{Argument, args};

/// One of the values after the kind in Ruby's array.
pub enum Value {
    /// A string.
    Text(Vec<u8>),
    /// An integer or a float.
    Number(f64),
    /// A symbol.
    Name(&'static str),
}

/// A kind's name, and how its values are read. That gives `None` if they are not what the kind takes.
pub(crate) type EffectKind = (&'static str, fn(&[Value]) -> Option<Part>);

/// What one of Ruby's arrays asks for.
pub(crate) enum Part {
    Destination(Destination),
    Effect(Effect),
    Remarks(Vec<u8>),
}

/// Where a job goes when it leaves the working set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Destination {
    /// The retry set, under this score.
    Retry(f64, Vec<u8>),
    /// The scheduled set, under this score.
    Schedule(f64, Vec<u8>),
    /// The dead set, under this score.
    Dead(f64, Vec<u8>),
    /// The dead set, for a payload that no process can read and live. Redis puts it, as a JSON string, between the
    /// two halves of the entry.
    DeadUnread(f64, Vec<u8>, Vec<u8>),
    /// The front of its queue, or of the wait list that it came from.
    QueueFront,
    /// The back of its queue.
    QueueBack,
    /// The front of its queue, with one more strike.
    QueueFrontWithStrike,
    /// A place that a feature keeps: a kind, a score and an entry for its Lua.
    Other(&'static str, f64, Vec<u8>),
}

/// A kind and two values for a feature's Lua, with hints of when and in what company to send them.
#[derive(Clone, Default)]
pub(crate) struct Effect {
    pub kind: &'static str,
    pub first: Vec<u8>,
    pub second: Vec<u8>,
    pub urgency: Urgency,
    /// What it costs Redis, where a job's ack is one step.
    pub steps: usize,
    /// The effects of one script that have the same group take those steps only once.
    pub group: Option<Vec<u8>>,
}

/// Acks wait a few milliseconds to share a round trip. This says whether one may.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    #[default]
    None,
    /// Someone waits for the last of a group of jobs, so the ack waits only while further jobs are at hand.
    IfLast,
    /// Another job or a push may be waiting for it.
    Now,
}

/// Applied together with the ack, or not at all. A plain job has none.
#[derive(Default)]
pub struct Effects {
    /// Without one, the job is gone.
    pub(crate) destination: Option<Destination>,
    pub(crate) others: Vec<Effect>,
    /// For a job with a grant from a wait list, how long it had its thread.
    pub(crate) thread_time: Option<Duration>,
    /// For the journal, if there is one. They are no part of the settlement.
    pub(crate) remarks: Option<Vec<u8>>,
}

/// The kind of the effect that adds a poison pill to the list of incidents.
pub(crate) const PILL: &str = "pill";

pub(crate) const OWN_EFFECTS: [EffectKind; 7] = {
    use Value::{Number, Text};
    fn scored(values: &[Value], destination: fn(f64, Vec<u8>) -> Destination) -> Option<Part> {
        let [Number(score), Text(entry)] = values else { return None };
        Some(Part::Destination(destination(*score, entry.clone())))
    }
    [
        ("retry", |values| scored(values, Destination::Retry)),
        ("schedule", |values| scored(values, Destination::Schedule)),
        ("dead", |values| scored(values, Destination::Dead)),
        ("dead_unread", |values| {
            let [Number(score), Text(start), Text(end)] = values else { return None };
            Some(Part::Destination(Destination::DeadUnread(*score, start.clone(), end.clone())))
        }),
        ("queue_back", |_| Some(Part::Destination(Destination::QueueBack))),
        ("remarks", |values| if let [Text(json)] = values { Some(Part::Remarks(json.clone())) } else { None }),
        (PILL, |values| {
            let [Text(incident)] = values else { return None };
            Some(Part::Effect(Effect::new(PILL, &**incident, "")))
        }),
    ]
};

impl Effect {
    pub fn new(kind: &'static str, first: impl Into<Vec<u8>>, second: impl Into<Vec<u8>>) -> Self {
        Self { kind, first: first.into(), second: second.into(), ..Self::default() }
    }

    pub(super) fn argument(&self) -> Argument<'_> {
        args! { kind: self.kind, first: &self.first, second: &self.second }
    }
}

impl From<Part> for Effects {
    fn from(part: Part) -> Self {
        let mut effects = Self::default();
        effects.add(part);
        effects
    }
}

impl Effects {
    pub(crate) fn moving_to(destination: Destination) -> Self {
        Part::Destination(destination).into()
    }

    pub(crate) fn add(&mut self, part: Part) {
        match part {
            Part::Destination(destination) => self.destination = Some(destination),
            Part::Effect(effect) => self.others.push(effect),
            Part::Remarks(json) => self.remarks = Some(json),
        }
    }

    /// Adds what follows from the outcome alone. Ruby supplies the rest, since Sidekiq's retry code decides it.
    pub(crate) fn completed_for(mut self, outcome: Outcome) -> Self {
        self.destination = self.destination.or(match outcome {
            Outcome::Returned => Some(Destination::QueueFront),
            Outcome::Abandoned => Some(Destination::QueueFrontWithStrike),
            _ => None,
        });
        self
    }

    /// For a job that another fetcher took. It cannot be moved, but its dead entry is whole without it.
    pub(crate) fn without_working_set(mut self) -> Self {
        self.destination = self.destination.filter(|destination| matches!(destination, Destination::Dead(..)));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.destination.is_none() && self.others.is_empty() && self.thread_time.is_none()
    }

    pub(crate) fn urgency(&self) -> Urgency {
        if self.destination.is_some() || self.thread_time.is_some() {
            return Urgency::Now;
        }
        self.others.iter().map(|effect| effect.urgency).max().unwrap_or_default()
    }

    pub(crate) fn requeues(&self) -> bool {
        use Destination::{QueueBack, QueueFront, QueueFrontWithStrike};
        matches!(self.destination, Some(QueueFront | QueueBack | QueueFrontWithStrike))
    }
}
