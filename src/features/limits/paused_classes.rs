//! Tells the fetcher which classes are paused. The fetch script holds their jobs (`lua/held.lua`).

use std::collections::BTreeSet;

use redis::{Pipeline, RedisResult, Value, from_redis_value};

use super::keys;
use crate::core::fetch::{Fetcher, Follower, WaitListAccess};

#[derive(Default)]
pub(super) struct PausedClasses(BTreeSet<String>);

impl Follower for PausedClasses {
    fn keys(&self) -> &'static [&'static str] {
        &[keys::PAUSED_CLASSES, keys::HELD_LISTS]
    }

    fn ask(&self, pipe: &mut Pipeline) {
        pipe.smembers(keys::PAUSED_CLASSES).smembers(keys::HELD_LISTS);
    }

    fn take(&mut self, replies: Option<Value>, fetcher: &Fetcher) -> RedisResult<()> {
        let (classes, held_lists): (BTreeSet<String>, Vec<String>) = match replies {
            Some(replies) => from_redis_value(replies.extract_error()?)?,
            None => Default::default(),
        };
        let lists = held_lists.iter().filter_map(|list| list.split_once('@'));
        let resumed = lists.filter(|(class, _)| !classes.contains(*class));
        let resumed = resumed.filter_map(|(_, queue)| fetcher.queues.id(queue)).collect();
        WaitListAccess(fetcher).note_paused_classes(!classes.is_empty(), !classes.is_subset(&self.0), resumed);
        self.0 = classes;
        Ok(())
    }
}
