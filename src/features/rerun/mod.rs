//! `sidekiq_options rerun: false`
//!
//! Just before such a job starts, its payload in the working set gets a mark. However it then comes back to its queue,
//! through any version's recovery and after any time, the mark comes with it, and the next worker buries it.

const MARKED_START: &[u8] = br#"{"oxide_started":true,"#;

/// The payload must be a JSON object with at least one key, as every job's is.
pub(crate) fn marked(payload: &[u8]) -> Vec<u8> {
    let after_brace = payload.iter().position(|byte| *byte == b'{').map_or(0, |brace| brace + 1);
    [MARKED_START, &payload[after_brace..]].concat()
}

/// The payload as it was before it was marked, or `None` if it has no mark.
pub(crate) fn unmarked(payload: &[u8]) -> Option<Vec<u8>> {
    payload.strip_prefix(MARKED_START).map(|rest| [b"{", rest].concat())
}
