//! `sidekiq_options unique_for:`
//!
//! A job's lock is taken in the script that pushes it, and ends in the script that settles it. So there is never one
//! without the other, and nothing needs reaping. Its expiry is for jobs that stock Sidekiq runs or deletes.
//!
//! The lock decides which pushes are dropped. Twins that exist all the same run one at a time, by `settlement.lua`.

mod keys;

use crate::core::fetch::{Fetcher, StartStep};
use crate::core::hooks::Hooks;
use crate::core::payload::Payload;
use crate::core::runtime::clock;
use crate::core::working_set::{Destination, Effect, Part, Urgency, Value};
use crate::features::telemetry::readings::Readings;

/// The kind of the effect that gives a lock a new life, where zero ends it, and of a push's guard that takes one.
pub(crate) const LOCK: &str = "lock";

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.effects.push((LOCK, |values| {
        let [Value::Text(name), Value::Number(life)] = values else { return None };
        Some(Part::Effect(Effect { urgency: Urgency::Now, ..with_life(LOCK, name, *life) }))
    }));
    // The scheduled set, under this score, until the running twin of the job with this lock has ended.
    hooks.effects.push(("behind_twin", |values| {
        let [Value::Number(score), Value::Text(lock)] = values else { return None };
        Some(Part::Destination(Destination::Other("behind_twin", *score, lock.clone())))
    }));
}

/// A job's request to run, which Redis refuses while a twin does. The lock and the turn are renewed until the job is
/// settled. `ends_lock` is for `unique_until: :start`.
pub fn turn(fetcher: &Fetcher, lock: &[u8], life: f64, ends_lock: bool) -> StartStep {
    // A crashed job comes back only once its lease has lapsed and a peer has noticed. The lock must outlast that.
    let life = life + fetcher.lease.as_secs_f64() * 2.0;
    let condition = with_life(if ends_lock { "turn_and_unlock" } else { "turn" }, lock, life);
    StartStep { condition: Some(condition), renewal: Some(with_life(LOCK, lock, life)), ..StartStep::default() }
}

fn with_life(kind: &'static str, lock: &[u8], seconds: f64) -> Effect {
    Effect::new(kind, lock, clock::milliseconds(seconds).to_string())
}

/// Counts a job that was dropped after its push had returned, where Ruby does not hear of it.
pub(crate) fn count_duplicate(readings: &Readings, payload: &[u8]) {
    let Some(job) = Payload::read(payload) else { return };
    readings.jobs.count_duplicate(&job.name("queue").unwrap_or_default(), &job.class().unwrap_or_default());
}
