//! Short, expiring lists of JSON records, newest first.

use redis::RedisResult;
use serde::{Serialize, de::DeserializeOwned};

use super::{Socket, args, scripts};

pub(crate) fn append(
    redis: &mut Socket,
    key: &str,
    record: &impl Serialize,
    kept: usize,
    seconds: u64,
) -> RedisResult<()> {
    let record = serde_json::to_string(record).map_err(std::io::Error::from)?;
    scripts::store::HISTORY.invoke(redis, &args! { list: key, record, kept, seconds })
}

/// Records that this version cannot read are left out.
pub(crate) fn read<T: DeserializeOwned>(redis: &mut Socket, key: &str) -> RedisResult<Vec<T>> {
    let records: Vec<Vec<u8>> = redis::cmd("LRANGE").arg(key).arg(0).arg(-1).query(redis)?;
    Ok(records.iter().filter_map(|record| serde_json::from_slice(record).ok()).collect())
}
