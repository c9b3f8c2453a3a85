//! The queues that this process serves, numbered once so that jobs carry no names.

use std::collections::HashMap;

use crate::core::store::keys;

pub(crate) type QueueId = usize;

#[derive(Default)]
pub(crate) struct Queues {
    keys: Vec<String>,
    ids: HashMap<String, QueueId>,
}

impl Queues {
    pub fn add(&mut self, name: &str) -> QueueId {
        *self.ids.entry(name.to_owned()).or_insert_with(|| {
            self.keys.push(keys::queue(name));
            self.keys.len() - 1
        })
    }

    pub fn id(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    pub fn ids(&self) -> std::ops::Range<QueueId> {
        0..self.keys.len()
    }

    pub fn key(&self, queue: QueueId) -> &str {
        &self.keys[queue]
    }

    pub fn name(&self, queue: QueueId) -> &str {
        &self.keys[queue][keys::QUEUE_PREFIX.len()..]
    }
}
