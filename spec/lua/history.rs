//! The records that a script writes of a job that no worker has ended.

use crate::support::*;

fn open(redis: &Redis, secret_classes: &[&str]) {
    let filter = json!({"words": [], "skipped": [], "open_classes": [], "secret_classes": secret_classes});
    redis.run(&scripts::history::REVIEW, args! { limit: 1_000_000_u64, filter: filter.to_string() });
}

fn record_of(redis: &Redis, payload: &str) -> Json {
    redis.run(&scripts::ending::API, args! { key: "schedule", action: "gone", payload });
    let line = redis.call("RPOP oxide:v1:history:v1:inbox:usual");
    serde_json::from_str(line.as_str().unwrap().rsplit('\t').next().unwrap()).unwrap()
}

#[test]
fn a_class_that_any_worker_encrypts_keeps_no_argument_that_was_pushed_in_clear() {
    let redis = Redis::new();
    open(&redis, &["Charge"]);
    open(&redis, &[]);
    let arguments = |fields: &str| record_of(&redis, &format!(r#"{{{fields},"args":[1,2]}}"#))["args"].take();
    assert_eq!(arguments(r#""class":"Charge""#), json!(["[FILTERED]", "[FILTERED]"]));
    assert_eq!(arguments(r#""class":"Charge","encrypt":true"#), json!([1, "[FILTERED]"]));
    assert_eq!(arguments(r#""class":"Mail""#), json!([1, 2]));
}

#[test]
fn a_large_job_is_not_named_by_its_arguments() {
    let (redis, padding) = (Redis::new(), "x".repeat(20_000));
    open(&redis, &[]);
    let payload =
        format!(r#"{{"queue":"q","args":["{padding}",{{"queue":"no","class":"No"}}],"class":"A","jid":"j"}}"#);
    assert_eq!(record_of(&redis, &payload), json!({"class": "A", "jid": "j", "queue": "q", "args": []}));
}
