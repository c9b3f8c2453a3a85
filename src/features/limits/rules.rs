//! What the classes that this process has loaded ask for, and how the scripts get to know it.
//!
//! An app may have thousands of such classes, which would be too much to send with every script. So a process keeps them
//! in a hash of its own, where a script looks up the few that it meets. The hash is removed with the working set.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use parking_lot::Mutex;
use redis::RedisResult;
use serde::Deserialize;

use crate::core::store::{Argument, Socket, args, keys, scripts};

const FIELDS_PER_SCRIPT: usize = 1000;
/// As in `rules.lua`.
const ORDERED: u64 = 2;

/// What some classes ask for.
#[derive(Default, Deserialize)]
pub struct Rules {
    /// The names of those with a limit or a fair key.
    classes: Vec<String>,
    /// The names of those among them that have an ordered limit.
    ordered: BTreeSet<String>,
    /// How many slots each limit has, or 0 if each key has a size of its own.
    sizes: BTreeMap<String, u64>,
}

/// A field of the hash and its value, as `rules.lua` reads them.
pub(super) type Rule = (String, u64);

/// Every rule that Ruby has told of, in that order, so that a connection need only write the last ones.
#[derive(Default)]
pub(super) struct RuleLog {
    values: HashMap<String, u64>,
    changes: Vec<Rule>,
}

impl RuleLog {
    pub fn add(&mut self, rules: &Rules) {
        let kind = |name| if rules.ordered.contains(name) { ORDERED } else { 1 };
        let classes = rules.classes.iter().map(|name| (format!("class:{name}"), kind(name)));
        for (field, value) in classes.chain(rules.sizes.iter().map(|(id, size)| (format!("size:{id}"), *size))) {
            if self.values.insert(field.clone(), value) != Some(value) {
                self.changes.push((field, value));
            }
        }
    }

    pub fn after(&self, count: usize) -> &[Rule] {
        &self.changes[count..]
    }
}

/// How much of the log one connection has written.
pub(super) struct RuleWriter {
    owner: String,
    key: String,
    written: usize,
}

impl RuleWriter {
    pub fn new(owner: &str) -> Self {
        Self { owner: owner.to_owned(), key: keys::rules(owner), written: 0 }
    }

    /// The hash, for a script. It is empty in a process with no rules, whose scripts then look nothing up.
    pub fn key(&self) -> &str {
        if self.written == 0 { "" } else { &self.key }
    }

    /// Writes the rest of the log. False if there was none.
    pub fn catch_up(&mut self, redis: &mut Socket, log: &Mutex<RuleLog>) -> RedisResult<bool> {
        let rules = log.lock().after(self.written).to_vec();
        for part in rules.chunks(FIELDS_PER_SCRIPT) {
            let fields = Argument::list(part.iter().map(|(name, value)| args! { name, value: *value }));
            let arguments = args! { rules: &self.key, working: keys::working(&self.owner), fields };
            scripts::limits::WRITE_RULES.invoke::<()>(redis, &arguments)?;
        }
        self.written += rules.len();
        Ok(!rules.is_empty())
    }

    /// Redis may have lost the hash, or a peer removed it.
    pub fn start_over(&mut self) {
        self.written = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_grows_only_by_what_is_new() {
        let rules = |class: &str, size| Rules {
            classes: vec![class.into()],
            sizes: [("api/0".into(), size)].into(),
            ..Rules::default()
        };
        let mut log = RuleLog::default();
        [rules("A", 2), rules("A", 2), rules("B", 2), rules("B", 3)].iter().for_each(|rules| log.add(rules));
        assert_eq!(log.after(2), [("class:B".to_owned(), 1), ("size:api/0".to_owned(), 3)]);
    }
}
