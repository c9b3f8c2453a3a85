//! Lets most of an idle fleet stand by, so that a push costs Redis the same however many processes could take it.
//!
//! Redis announces a push to every process that tracks the queue, and all but one then fetch in vain. So capsules
//! that keep losing that race join a group with the others that serve the same queues. Two of the group listen. The
//! rest read no queue until a listener that is busy, or sees a backlog, wakes them. `peers.rs` decides when.

use std::collections::BTreeSet;
use std::time::Instant;

use redis::RedisResult;

use super::Fetcher;
use super::peers::GroupStep;
use crate::core::store::{Argument, Socket, args, keys, scripts};

/// One capsule's place in its group.
pub(super) struct Membership {
    name: String,
    group_keys: [String; 2],
}

impl Membership {
    pub fn of_each_capsule(fetcher: &Fetcher, owner: &str) -> Vec<Self> {
        let state = fetcher.state.lock();
        let memberships = state.capsules.iter().enumerate().map(|(position, capsule)| {
            let queues: BTreeSet<_> = capsule.queues().map(|queue| fetcher.queues.name(queue)).collect();
            // The redis crate's SHA-1, which is the same in every process and version.
            let digest = redis::Script::new(&serde_json::json!(queues).to_string());
            Self { name: format!("{owner}:{position}"), group_keys: keys::listeners_and_standby(digest.get_hash()) }
        });
        memberships.collect()
    }

    pub fn apply(&self, step: GroupStep, redis: &mut Socket, fetcher: &Fetcher, capsule: usize) -> RedisResult<()> {
        let listens = match self.send(step, redis) {
            // Where Redis refuses the script, as an ACL may, the capsule listens by itself. That only costs more.
            Err(error) if error.code().is_some() => None,
            reply => reply?,
        };
        fetcher.state.lock().capsules[capsule].peers.note_place(listens, Instant::now());
        Ok(())
    }

    fn send(&self, step: GroupStep, redis: &mut Socket) -> RedisResult<Option<bool>> {
        Ok(match step {
            GroupStep::Join => Some(self.call::<(bool,)>(redis, None)?.0),
            GroupStep::Leave { wake } => {
                let woken: Vec<String> = self.call(redis, Some(wake))?;
                if !woken.is_empty() {
                    let wake_keys = Argument::list(woken.iter().map(|name| wake_key(name)));
                    scripts::fetch::WAKE.invoke::<()>(redis, &args! { wake_keys })?;
                }
                None
            }
        })
    }

    fn call<T: redis::FromRedisValue>(&self, redis: &mut Socket, to_wake: Option<usize>) -> RedisResult<T> {
        let ([listeners, standby], capsule) = (&self.group_keys, &self.name);
        scripts::fetch::STANDBY
            .invoke(redis, &args! { listeners, standby, wake_key: wake_key(capsule), capsule, to_wake })
    }
}

fn wake_key(name: &str) -> String {
    format!("{}{name}", keys::WAKE_PREFIX)
}

/// A process tracks only its own wake keys, which end in the capsule's position.
pub(super) fn capsule_woken_by(key: &str) -> Option<usize> {
    key.strip_prefix(keys::WAKE_PREFIX)?.rsplit(':').next()?.parse().ok()
}
