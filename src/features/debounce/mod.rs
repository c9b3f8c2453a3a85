//! `sidekiq_options debounce:`
//!
//! A debounced job waits in Sidekiq's scheduled set, where the next equal push replaces it (`replacing.lua`). Equal jobs
//! then take turns, so that an older run cannot end after a newer one and undo its work (`settlement.lua`).

mod keys;

use std::time::Duration;

use crate::core::fetch::StartStep;
use crate::core::hooks::Hooks;
use crate::core::working_set::{Destination, Effect, Part, Urgency, Value};

/// The kind of a push's guard, of the condition for a start, and of the effect of an attempt's end.
pub(crate) const DEBOUNCE: &str = "debounce";
const BEHIND_RUN: &str = "behind_run";
/// How long a record outlasts the time at which its job is due, which allows for a backlog.
const SPARE_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn attach(hooks: &mut Hooks) {
    // A job's mark and, unless it has ended for good, the seconds until it runs again.
    hooks.effects.push((DEBOUNCE, |values| {
        let effect = match values {
            [Value::Text(mark)] => Effect::new(DEBOUNCE, &**mark, "0"),
            [Value::Text(mark), Value::Number(delay)] => kept_for(mark, *delay),
            _ => return None,
        };
        Some(Part::Effect(Effect { urgency: Urgency::IfLast, ..effect }))
    }));
    // The scheduled set, under this score, until the running twin of the job with this mark has ended.
    hooks.effects.push((BEHIND_RUN, |values| {
        let [Value::Number(score), Value::Text(mark)] = values else { return None };
        Some(Part::Destination(Destination::Other(BEHIND_RUN, *score, mark.clone())))
    }));
}

/// A job's request to run. Redis refuses it while a twin runs, and once a later twin has started.
pub fn turn(mark: &[u8]) -> StartStep {
    StartStep { condition: Some(kept_for(mark, 0.0)), renewal: Some(kept_for(mark, 0.0)), ..StartStep::default() }
}

fn kept_for(mark: &[u8], seconds: f64) -> Effect {
    Effect::new(DEBOUNCE, mark, SPARE_LIFE.as_secs().saturating_add(seconds as u64).to_string())
}
