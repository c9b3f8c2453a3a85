//! `sidekiq_limit`, `sidekiq_fair` and `Limiter`.
//!
//! A job of a class with such rules leaves its queue in order (`lua/divert.lua`), gets its keys from Ruby
//! (`classifier.rs`), and waits in a list with the jobs that have the same ones (`lua/wait_lists.lua`). A fetch takes it
//! from there together with its slots (`lua/take.lua`), and its settlement frees them (`lua/grants.lua`).
//!
//! The jobs of an ordered key first wait in its line, and go to their wait list one at a time (`order/lines.lua`).
//!
//! The jobs of a paused class leave their queue in the same step, for lists of their own (`lua/held.lua`).

pub(crate) mod census;
mod classifier;
pub(crate) mod keys;
pub mod limiter;
mod paused_classes;
mod rules;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::RedisResult;

use crate::core::fetch::{Fetcher, Sorter, WaitListAccess};
use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::Routine;
use crate::core::store::{Socket, args, scripts};
use crate::core::working_set::{Effect, Part, QueueId, Urgency, Value};
pub use classifier::Classifier;
use classifier::Unclassified;
use paused_classes::PausedClasses;
pub use rules::Rules;
use rules::{RuleLog, RuleWriter};

/// What is left after this waits for the next tidying.
const LONGEST_TRIM: Duration = Duration::from_secs(1);

/// What a worker's fetch thread, its classifier and its jobs' threads share.
#[derive(Default)]
pub struct Limits {
    rules: Mutex<RuleLog>,
    unclassified: Unclassified,
}

pub(crate) fn attach(hooks: &mut Hooks, owner: &str) -> Arc<Limits> {
    let limits = Arc::<Limits>::default();
    hooks.sorter = Some(Box::new(FetchSide { limits: Arc::clone(&limits), writer: RuleWriter::new(owner) }));
    hooks.followers.push(Box::<PausedClasses>::default());
    hooks.effects.push(("wait_list", |values| {
        let [Value::Text(list)] = values else { return None };
        Some(WaitListAccess::destination(list.clone()))
    }));
    hooks.effects.push(("order", |values| {
        let [Value::Text(mark), Value::Text(ending)] = values else { return None };
        Some(Part::Effect(Effect { urgency: Urgency::Now, steps: 2, ..Effect::new("order", &**mark, &**ending) }))
    }));
    hooks.chores.push(Box::new(Routine::Tidying(|redis, _| {
        let began = Instant::now();
        while scripts::limits::LAPSED_SLOTS.invoke(redis, &args! {})? && began.elapsed() < LONGEST_TRIM {}
        Ok(())
    })));
    limits
}

/// Tells Redis, without waiting, that a job which has a rate's slot is starting.
pub fn note_rate_start(fetcher: &Fetcher, token: u64) {
    WaitListAccess(fetcher).send_about(token, "started");
}

impl Limits {
    /// Takes limits and fair classes that Ruby has loaded, beside those that it has told of before.
    pub fn add_rules(&self, fetcher: &Fetcher, rules: &Rules) {
        let mut log = self.rules.lock();
        log.add(rules);
        if !log.after(0).is_empty() {
            WaitListAccess(fetcher).begin_diverting();
        }
    }
}

struct FetchSide {
    limits: Arc<Limits>,
    writer: RuleWriter,
}

impl Sorter for FetchSide {
    fn write_rules(&mut self, redis: &mut Socket) -> RedisResult<Option<&str>> {
        Ok(self.writer.catch_up(redis, &self.limits.rules)?.then(|| self.writer.key()))
    }

    fn start_over(&mut self) {
        self.writer.start_over();
    }

    fn note_unsorted(&self, queue: QueueId, is_awaited: bool) {
        self.limits.unclassified.note(queue, is_awaited);
    }
}
