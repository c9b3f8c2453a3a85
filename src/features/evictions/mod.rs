//! Notices when Redis evicts keys, which it tells to no client.

use std::time::Duration;

use redis::RedisResult;

use crate::core::hooks::Hooks;
use crate::core::recovery::upkeep::{Chore, Round};
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::reminder::Reminder;
use crate::core::store::{Connection, Socket};

const REMINDER: Duration = Duration::from_secs(86_400);

/// docs/redis-setups.md has the same list.
const KEYS_WITH_A_TTL: &str = "Jobs and open batches are safe. At risk are unique locks (a twin can run), Limiters and \
    rates of up to a minute (a limit can be passed), JobWaiter's notices (a wait can time out), the leader's role (two \
    can lead for a moment) and the counts of reliable_push and the outbox (a job can be sent twice)";
const ANY_KEY: &str = "Any key can go, and with it jobs, batches, unique locks, limits and JobWaiter's notices";

struct Evictions {
    /// Redis's count at the last look. What was evicted before the first is no news.
    seen: Option<u64>,
    reminder: Reminder,
}

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.chores.push(Box::new(Evictions { seen: None, reminder: Reminder::every(REMINDER) }));
}

impl Chore for Evictions {
    /// Redis may have closed the connection since the last round. This runs in each, and so replaces it for the others.
    fn run(&mut self, connection: &mut Connection, round: &Round) {
        let _ = connection.run_repeatable(|redis| self.check(redis, round.diagnostics));
    }
}

impl Evictions {
    /// Reports the first eviction, and then at most one a day.
    fn check(&mut self, redis: &mut Socket, diagnostics: &Diagnostics) -> RedisResult<()> {
        let Some(count) = redis.info("stats")?.get::<u64>("evicted_keys") else { return Ok(()) };
        if let Some(evicted @ 1..) = self.seen.map(|seen| count.saturating_sub(seen)) {
            let policy: String = redis.info("memory")?.get("maxmemory_policy").unwrap_or_else(|| "unknown".to_owned());
            let risk = if policy.starts_with("volatile") { KEYS_WITH_A_TTL } else { ANY_KEY };
            if self.reminder.take_if_due() {
                diagnostics.report(Event::Error(format!(
                    "Redis is full and has evicted {evicted} keys, under maxmemory-policy {policy}. {risk}. Give \
                     Redis more memory, and set the policy to noeviction"
                )));
            }
        }
        self.seen = Some(count);
        Ok(())
    }
}
