//! A record is one line: its outcome, the time in ms, the attempt's µs, the worker, details and the job, with tabs
//! between them. The last two are JSON objects. A worker of `^` is that of the line before.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::filter::{FILTERED, Filter, shortened};
use super::index::values;
use crate::core::outcome::Outcome;
use crate::core::working_set::Attempt;

const DITTO: &str = "^";

/// What Ruby has said of an attempt. The first three are a record's details.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Remarks {
    #[serde(skip_serializing_if = "Option::is_none")]
    error_class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Box<RawValue>>,
    #[serde(skip_serializing)]
    hides_arguments: bool,
    /// It went back before it had started, as to wait for a limit.
    #[serde(skip_serializing)]
    has_only_waited: bool,
    /// For an attempt that has none.
    #[serde(skip_serializing)]
    payload: Option<String>,
}

/// Adds the attempt's line, if it has one, to the lines of its lane.
pub(super) fn write(lanes: &mut [String; 2], attempt: &Attempt, at: u64, worker: &str, filter: &Filter) -> Option<()> {
    // Remarks that cannot be read may have said that the arguments are secret.
    let unread = |_| Remarks { hides_arguments: true, ..Remarks::default() };
    let remarks = attempt.remarks.as_ref().map(|json| serde_json::from_slice(json).unwrap_or_else(unread));
    let mut remarks = remarks.unwrap_or_default();
    let spare = remarks.payload.take();
    let bytes = attempt.payload.as_deref().map(Vec::as_slice).or(spare.as_ref().map(String::as_bytes))?;
    // The strict check is several times faster than the lossy one.
    let payload = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let job = filter.keep(&payload, remarks.hides_arguments).filter(|_| !remarks.has_only_waited)?;
    let message = remarks.error_message.take().filter(|_| !job.is_encrypted);
    remarks.error_message =
        message.map(|message| without_secrets(&message, &filter.secrets(&payload, remarks.hides_arguments)));

    let has_failed =
        matches!(attempt.outcome, Outcome::Retried | Outcome::Dead | Outcome::Discarded | Outcome::Abandoned);
    let line = &mut lanes[usize::from(has_failed || job.has_failed_before || attempt.strikes > 0)];
    let details = attempt.remarks.as_ref().and_then(|_| serde_json::to_string(&remarks).ok());
    let (outcome, micros, details) = (attempt.outcome.name(), attempt.duration.as_micros() as u64, details.as_deref());
    let worker = if line.is_empty() { worker } else { DITTO };
    // Writing to a String cannot fail.
    let _ = write!(line, "{outcome}\t{at}\t{micros}\t{worker}\t{}\t{{{}", details.unwrap_or("{}"), job.members);
    line.pop();
    if let Some(list) = &attempt.wait_list {
        let _ =
            write!(line, ",\"oxide_keys\":{:?}", Vec::from_iter(keys_of(&format!("{list}{}", job.line)).map(digest)));
    }
    line.push_str("}\n");
    Some(())
}

/// The fair key and each semaphore's key, in a wait list's name.
fn keys_of(list: &str) -> impl Iterator<Item = &str> {
    let mut parts = list.split('|');
    parts
        .next()
        .into_iter()
        .chain(parts.filter_map(|semaphore| semaphore.splitn(3, '/').nth(2)))
        .filter(|key| *key != "*")
}

/// A key may be made of a filtered argument, so its text is not kept. SHA-1 is the digest that Redis's Lua has.
/// A salt would gain nothing, as the scripts would need it in Redis too. An encrypted job's key comes here as a digest
/// under a secret salt already (`limits/secret_keys.rb`).
fn digest(key: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, key.as_bytes());
    digest.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

/// A message can quote a secret whole, in part, escaped or in another case. So it is not kept if it has the start of
/// any word of one.
fn without_secrets(message: &str, secrets: &[&RawValue]) -> String {
    let (lowered, mut quotes_secret) = (message.to_lowercase(), false);
    for secret in secrets {
        values(secret.get().as_bytes(), |_, value| {
            let value = String::from_utf8_lossy(value).to_lowercase();
            quotes_secret = quotes_secret || telling_parts(&value).iter().any(|part| lowered.contains(part));
        });
    }
    if quotes_secret { FILTERED.to_owned() } else { shortened(message) }
}

/// Short words are in every message, so one counts only if the secret has no longer.
fn telling_parts(secret: &str) -> Vec<&str> {
    let words = secret.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| word.len() >= 4);
    let mut parts = Vec::from_iter(words.map(|word| &word[..word.len().min(8)]));
    if parts.is_empty() && !secret.is_empty() {
        let words = secret.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        parts.push(words.max_by_key(|word| word.len()).unwrap_or(secret));
    }
    parts
}

/// The lines that are `wanted`, each with its worker written out.
pub(super) fn select(lines: &[u8], mut wanted: impl FnMut(&[u8]) -> bool) -> Vec<String> {
    let (mut selected, mut worker) = (Vec::new(), &lines[..0]);
    for line in lines.split(|byte| *byte == b'\n') {
        let Some(own) = line.split(|byte| *byte == b'\t').nth(3) else { continue };
        worker = if own == DITTO.as_bytes() { worker } else { own };
        if wanted(line) {
            let mut fields = Vec::from_iter(line.split(|byte| *byte == b'\t'));
            fields[3] = worker;
            selected.push(String::from_utf8_lossy(&fields.join(&b'\t')).into_owned());
        }
    }
    selected
}

/// A line's outcome and its job.
pub(super) fn parts(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = line.splitn(6, |byte| *byte == b'\t');
    Some((fields.next()?, fields.nth(4)?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;

    fn written(outcome: Outcome, payload: &str, remarks: &str) -> [String; 2] {
        let (payload, remarks) = (Some(Arc::new(payload.into())), Some(remarks.into()));
        let wait_list = Some("*|a/0|b/0/123456789".to_owned());
        let attempt = Attempt { payload, outcome, duration: Duration::from_millis(2), strikes: 0, wait_list, remarks };
        let mut lanes = Default::default();
        let filter = serde_json::from_str(r#"{"words":["passw"],"skipped":[],"open_classes":[]}"#).unwrap();
        write(&mut lanes, &attempt, 1, "w", &filter);
        lanes
    }

    #[test]
    fn the_stored_form_stays_as_it_is() {
        let line = "succeeded\t1\t2000\tw\t{}\t{\"jid\":\"j\",\"args\":[1],\"oxide_keys\":[\"f7c3bc1d808e\"]}\n";
        assert_eq!(written(Outcome::Succeeded, r#"{"jid":"j","args":[1]}"#, "{}"), [line, ""]);
    }

    #[test]
    fn a_line_is_read_with_the_worker_of_the_one_before() {
        let lines = b"a\t1\t2\tw\t{}\t{}\nb\t1\t2\t^\t{}\t{}\nb\t1\t\t\t{}\t{}\n";
        assert_eq!(select(lines, |line| line[0] == b'b'), ["b\t1\t2\tw\t{}\t{}", "b\t1\t\t\t{}\t{}"]);
    }

    #[test]
    fn a_message_that_quotes_a_secret_is_not_kept() {
        let has = |job, message: &str| {
            let remarks = serde_json::json!({"error_message": message, "hides_arguments": true}).to_string();
            written(Outcome::Dead, job, &remarks)[1].contains("bad")
        };
        let job = r#"{"args":[{"a":"\"hunter2hunter2\""}, 77]}"#;
        assert_eq!(["bad luck", "bad 'hunter2hu", "bad pin 77"].map(|message| has(job, message)), [true, false, false]);
        assert!(!has(r#"{"encrypt":true,"args":[]}"#, "bad luck"));

        let job = r#"{"args":["Bearer s3cr3tvalue", "q\"x"]}"#;
        assert_eq!(
            ["bad luck", "bad S3CR3TVALUE", r#"bad "q\"x""#].map(|message| has(job, message)),
            [true, false, false]
        );
    }

    #[test]
    fn a_secret_counts_though_the_record_leaves_it_out() {
        let secret = serde_json::json!({"password": "hunter2"});
        let deep = (0..20).fold(secret.clone(), |inner, _| serde_json::json!([inner]));
        for args in [serde_json::json!([vec![1; 999], secret]), deep] {
            let job = serde_json::json!({"args": args}).to_string();
            let line = |message| written(Outcome::Dead, &job, &format!(r#"{{"error_message":"{message}"}}"#)).concat();
            assert!(line("bad luck").contains("bad luck") && !line("bad hunter2").contains("hunter2"));
        }
    }
}
