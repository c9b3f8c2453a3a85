//! `sidekiq_options rerun: false`
//!
//! Just before such a job starts, its payload in the working set gets a mark. However it then comes back to its queue,
//! through any version's recovery and after any time, the mark comes with it, and the next worker buries it.

use std::sync::Arc;

use crate::core::admission::Gate;
use crate::core::fetch::StartStep;
use crate::core::hooks::Hooks;

const MARKED_START: &[u8] = br#"{"oxide_started":true,"#;

pub(crate) fn attach(hooks: &mut Hooks) {
    hooks.gates.push(Arc::new(StartedBefore));
}

/// What such a job records before it runs.
pub fn start_once() -> StartStep {
    StartStep { mark: Some(marked), ..StartStep::default() }
}

/// The payload must be a JSON object with at least one key, as every job's is.
fn marked(payload: &[u8]) -> Vec<u8> {
    let after_brace = payload.iter().position(|byte| *byte == b'{').map_or(0, |brace| brace + 1);
    [MARKED_START, &payload[after_brace..]].concat()
}

struct StartedBefore;

impl Gate for StartedBefore {
    fn stop(&self, payload: &mut Arc<Vec<u8>>) -> Option<&'static str> {
        *payload = Arc::new([b"{", payload.strip_prefix(MARKED_START)?].concat());
        Some("interrupted")
    }
}
