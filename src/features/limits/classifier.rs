//! Hands unclassified jobs to a Ruby thread, which runs their key blocks, and moves them to the wait lists it names.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{RuleWriter, wait_list_script};
use crate::core::fetch::Fetcher;
use crate::core::runtime::Waker;
use crate::core::store::{Connection, Script, Store, keys};
use crate::core::working_set::QueueId;

static CLAIM: Script = wait_list_script!("lua/divert.lua", "lua/classifier.lua", "lua/claim_unclassified.lua");
static COMMIT: Script = wait_list_script!("lua/divert.lua", "lua/classifier.lua", "lua/commit_classified.lua");

/// Whoever has the claim goes on until no job is left. Others only look whether it has died.
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Used by one thread, which calls [`Self::next_batch`] and [`Self::commit`] in turn.
pub struct Classifier {
    fetcher: Arc<Fetcher>,
    connection: Mutex<Connection>,
    claim: Mutex<Option<(QueueId, u64)>>,
    rules: Mutex<RuleWriter>,
}

impl Classifier {
    pub(crate) fn new(fetcher: &Arc<Fetcher>, store: &Arc<Store>, owner: &str) -> Self {
        let connection = Mutex::new(Connection::new(Some("classifier"), store));
        Self {
            fetcher: Arc::clone(fetcher),
            connection,
            claim: Mutex::default(),
            rules: Mutex::new(RuleWriter::new(owner)),
        }
    }

    /// Waits a while for jobs to classify. They stay in Redis meanwhile, so nothing is lost if no commit follows.
    pub fn next_batch(&self, waker: &Waker) -> Vec<Vec<u8>> {
        let Some(queue) = self.fetcher.await_unclassified(waker) else { return Vec::new() };
        let claim = rand::random();
        *self.claim.lock() = Some((queue, claim));
        let payloads: Option<Vec<_>> = self.call(&CLAIM, queue, claim, &[]).flatten();
        // The jobs of a batch that Ruby never commits must be tried again too.
        if payloads.as_ref().is_none_or(|payloads| !payloads.is_empty()) {
            self.fetcher.classify_after(queue, RETRY_AFTER);
        }
        payloads.unwrap_or_default()
    }

    /// Takes the wait lists of the batch's first jobs. The others come again.
    pub fn commit(&self, lists: &[String]) {
        let Some((queue, claim)) = self.claim.lock().take() else { return };
        if let Some(has_more) = self.call::<bool>(&COMMIT, queue, claim, lists) {
            self.fetcher.note_classified(queue, has_more);
        }
    }

    /// The connection reports a failure.
    fn call<T: redis::FromRedisValue>(
        &self,
        script: &Script,
        queue: QueueId,
        claim: u64,
        lists: &[String],
    ) -> Option<T> {
        let (name, mut rules) = (self.fetcher.queue_name(queue), self.rules.lock());
        // A class that was loaded for this batch may be news to the fetch thread too.
        let unwritten = self.fetcher.rules_after(rules.written());
        let mut connection = self.connection.lock();
        if !unwritten.is_empty() {
            connection.run_repeatable(|redis| rules.write(redis, &unwritten)).ok()?;
        }
        let mut call = script.key(keys::queue(name));
        call.arg(name).arg(claim).arg(rules.key()).arg(lists);
        connection.run_repeatable(|redis| call.invoke(redis)).ok()
    }
}
