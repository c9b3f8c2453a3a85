//! The set of paused queues. Its key has no prefix, as in Sidekiq Pro, so an app may use that name for something else.

use redis::{ConnectionLike, RedisResult, Value, from_redis_value};

use super::{Socket, keys};

pub(crate) const FOREIGN_KEY: &str =
    "The key \"paused\" is not a set, so no queue can be paused. Every queue is served; rename the key to use pausing";

/// The paused queues' names, or `None` if the key is of another type.
pub(crate) fn read(redis: &mut Socket) -> RedisResult<Option<Vec<Vec<u8>>>> {
    redis.req_command(redis::cmd("SMEMBERS").arg(keys::PAUSED)).and_then(from_reply)
}

/// The same, from the reply to an `SMEMBERS` in a pipeline that ignores errors.
pub(crate) fn from_reply(reply: Value) -> RedisResult<Option<Vec<Vec<u8>>>> {
    match reply {
        Value::ServerError(error) if error.code() == "WRONGTYPE" => Ok(None),
        reply => Ok(Some(from_redis_value(reply.extract_error()?)?)),
    }
}
