//! The native middleware chain. Ruby calls [`Chain::before`], runs the job or the push, and calls [`Chain::after`].

use parking_lot::Mutex;
use slab::Slab;

use crate::core::job::{Edits, Job};
use crate::core::outcome::Outcome;

/// A Ruby exception.
pub struct Exception {
    /// Its class's name.
    pub class: String,
    /// Its message.
    pub message: String,
    /// One frame a line.
    pub backtrace: String,
}

/// How a job's attempt ended.
pub struct Ending {
    /// What became of the job.
    pub outcome: Outcome,
    /// What it raised. Ruby describes that only while tracing is on.
    pub exception: Option<Exception>,
}

/// How a push left the client middleware.
pub enum PushResult {
    /// It goes to Redis.
    Accepted,
    /// It goes to this other queue.
    Rerouted(String),
    /// A middleware stopped it.
    Cancelled,
    /// A middleware raised.
    Failed(Exception),
}

/// One link. Both hooks run under the GVL, so they must not block.
///
/// `End` is [`Ending`] for a server link and [`PushResult`] for a client link.
///
/// ```
/// # use sidekiq_oxide_core::core::job::{Edits, Field, Job};
/// # use sidekiq_oxide_core::core::middleware::{Link, PushResult};
/// pub struct TagRegion;
///
/// impl Link<PushResult> for TagRegion {
///     type State = ();
///
///     fn before(&self, job: &Job, edits: &mut Edits) {
///         if !job.fields.has("region") {
///             edits.set.push(("region", Field::Text("eu".into())));
///         }
///     }
/// }
/// ```
pub trait Link<End>: Send + Sync {
    /// What the link remembers between its hooks.
    type State: Send;

    /// Runs before the app's middleware.
    fn before(&self, job: &Job, edits: &mut Edits) -> Self::State;

    /// Runs after it, whatever happened.
    fn after(&self, _state: Self::State, _end: &End) {}
}

/// Two links in order; pairs nest into a chain.
impl<End, Outer: Link<End>, Inner: Link<End>> Link<End> for (Outer, Inner) {
    type State = (Outer::State, Inner::State);

    fn before(&self, job: &Job, edits: &mut Edits) -> Self::State {
        (self.0.before(job, edits), self.1.before(job, edits))
    }

    fn after(&self, (outer, inner): Self::State, end: &End) {
        self.1.after(inner, end);
        self.0.after(outer, end);
    }
}

/// A link that may be switched off.
impl<End, L: Link<End>> Link<End> for Option<L> {
    type State = Option<L::State>;

    fn before(&self, job: &Job, edits: &mut Edits) -> Self::State {
        self.as_ref().map(|link| link.before(job, edits))
    }

    fn after(&self, state: Self::State, end: &End) {
        if let Some((link, state)) = self.as_ref().zip(state) {
            link.after(state, end);
        }
    }
}

/// Keeps each call's state under a number, so that no Rust frame is on the stack while Ruby runs.
pub struct Chain<End, L: Link<End>> {
    links: L,
    open: Mutex<Slab<L::State>>,
}

impl<End, L: Link<End>> Chain<End, L> {
    pub(crate) fn new(links: L) -> Self {
        Self { links, open: Mutex::default() }
    }

    /// Returns the number to give to [`Self::after`], and what the links ask of Ruby.
    pub fn before(&self, job: &Job) -> (usize, Edits) {
        let mut edits = Edits::default();
        let state = self.links.before(job, &mut edits);
        (self.open.lock().insert(state), edits)
    }

    /// Closes what [`Self::before`] opened.
    pub fn after(&self, call: usize, end: &End) {
        let state = self.open.lock().try_remove(call);
        if let Some(state) = state {
            self.links.after(state, end);
        }
    }

    pub(crate) fn with_state<T>(&self, call: usize, visit: impl FnOnce(&mut L::State) -> Option<T>) -> Option<T> {
        self.open.lock().get_mut(call).and_then(visit)
    }
}
