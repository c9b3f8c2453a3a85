//! Returns a dead process's jobs.

use redis::RedisResult;

use crate::fetch::working_set;
use crate::payload::Payload;
use crate::store::keys;

const LONGEST_JID: usize = 64;

/// The jids that went back, or `None` if the owner has renewed or a peer came first.
pub(crate) fn recover(
    redis: &mut redis::Connection,
    owner: &str,
    lapsed_before: u64,
    crashed: bool,
) -> RedisResult<Option<Vec<String>>> {
    let fields: Vec<String> = redis::cmd("HKEYS").arg(keys::working(owner)).query(redis)?;
    let queues = working_set::queues_of(&fields).map(keys::queue).collect();
    let payloads = working_set::release(redis, owner, queues, Some(lapsed_before), crashed)?;
    Ok(payloads.map(|payloads| payloads.iter().map(|payload| jid(payload)).collect()))
}

/// A jid as it can stand in a log line.
fn jid(payload: &[u8]) -> String {
    let jid = Payload::read(payload).and_then(|payload| payload.get::<String>("jid"));
    jid.map_or_else(|| "(no-jid)".to_owned(), |jid| jid.escape_debug().take(LONGEST_JID).collect())
}
