//! Waiting for jobs to say that they have finished.

pub(crate) mod keys;

use std::time::{Duration, Instant};

use redis::RedisResult;

use crate::core::error::Result;
use crate::core::hooks::Hooks;
use crate::core::runtime::{Waker, clock};
use crate::core::store::{Pool, Socket, args, scripts};
use crate::core::working_set::{Effect, Part, Urgency, Value};

/// How long a waiter's keys live after their last use.
pub const LIFE: Duration = Duration::from_secs(6 * 3600);
const BATCH: usize = 500;
/// A blocked read cannot be interrupted, so it is kept short.
const BLOCK: Duration = Duration::from_millis(100);
/// Redis checks its timeouts ten times a second, so the end of a wait is polled instead.
const LAST_STRETCH: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(2);

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.effects.push(("notice", |values| {
        let [Value::Text(key), Value::Text(entry)] = values else { return None };
        Some(Part::Effect(Effect { urgency: Urgency::IfLast, steps: 1, ..Effect::new("notice", &**key, &**entry) }))
    }));
}

/// Sends a finished job's word to its waiter now. It counts once, however often it is sent. The waiter's list expires
/// after `life`.
pub fn notify(pool: &Pool, key: &str, entry: &str, life: Duration) -> Result<()> {
    let arguments = args! { list: key, notice: entry, life: life.max(Duration::from_millis(1)) };
    pool.run(|redis| scripts::waiter::NOTIFY.invoke(redis, &arguments))
}

/// Removes a waiter's keys.
pub fn delete(pool: &Pool, key: &str) -> Result<()> {
    pool.run(|redis| redis::cmd("UNLINK").arg(key).arg(keys::waiter_seen(key)).exec(redis))
}

/// Waits for up to `wanted` notices after `cursor`, and returns as soon as there are any, with the next cursor.
///
/// Without a cursor it returns at once, with the place where a new waiter starts: after all that earlier waiters
/// took. A Redis error is retried until the timeout.
pub fn collect(
    pool: &Pool,
    key: &str,
    cursor: Option<usize>,
    wanted: usize,
    timeout: Duration,
    waker: &Waker,
) -> Result<(Option<usize>, Vec<String>)> {
    let (began, mut failures) = (Instant::now(), 0);
    loop {
        let left = timeout.saturating_sub(began.elapsed());
        let mut blocked = false;
        let reply = pool.run(|redis| match cursor {
            Some(cursor) => {
                let (next, entries) = read(redis, key, cursor, wanted.min(BATCH))?;
                blocked = entries.is_empty() && left > LAST_STRETCH && pool.has_room_to_block();
                if blocked {
                    await_notice(redis, key)?;
                }
                Ok((next, entries))
            }
            None => Ok((redis::cmd("ZCARD").arg(keys::waiter_seen(key)).query(redis)?, Vec::new())),
        });
        let over = waker.interrupted() || left.is_zero();
        match reply {
            Ok((next, entries)) if over || cursor.is_none() || !entries.is_empty() => return Ok((Some(next), entries)),
            Ok(_) if blocked => {}
            Ok(_) if left > LAST_STRETCH => waker.pause(BLOCK),
            Ok(_) => waker.pause(POLL.min(left)),
            Err(_) if waker.interrupted() => return Ok((cursor, Vec::new())),
            Err(error) if over => return Err(error),
            Err(_) => {
                failures += 1;
                waker.pause(clock::backoff(failures, LAST_STRETCH).min(left));
            }
        }
    }
}

fn read(redis: &mut Socket, key: &str, cursor: usize, wanted: usize) -> RedisResult<(usize, Vec<String>)> {
    let arguments = args! { list: key, seen: keys::waiter_seen(key), cursor, wanted, life: LIFE };
    let (from, entries): (usize, Vec<Vec<u8>>) = scripts::waiter::COLLECT.invoke(redis, &arguments)?;
    Ok((from + entries.len(), entries.iter().map(|entry| String::from_utf8_lossy(entry).into_owned()).collect()))
}

/// Moving the last element onto itself blocks until there is one, and takes nothing.
fn await_notice(redis: &mut Socket, key: &str) -> RedisResult<()> {
    redis::cmd("BLMOVE").arg(key).arg(key).arg("RIGHT").arg("RIGHT").arg(BLOCK.as_secs_f64()).exec(redis)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_notice_from_a_settlement_lasts_as_long_as_any_other() {
        assert!(include_str!("settlement.lua").contains(&format!("LIFE_MS = {}\n", super::LIFE.as_millis())));
    }
}
