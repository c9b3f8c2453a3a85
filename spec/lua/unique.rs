//! Pushes, locks and turns.

use crate::support::*;

fn push(redis: &Redis, lock: &str, payload: &str) -> Json {
    redis.run(&scripts::unique::PUSH, args! { writes: writes(&[["lock", lock, "60000"], ["queue", "a", payload]]) })
}

#[test]
fn a_push_is_dropped_only_for_a_twin_that_will_do_its_work() {
    let redis = Redis::new();
    let replies = [("ab:1", "first"), ("ab:1", "repeat"), ("ab:2", "twin"), ("ab:3;after=1", "next run")];
    assert_eq!(
        replies.map(|(lock, payload)| push(&redis, lock, payload)),
        [json!([]), json!([]), json!([["2", "1"]]), json!([])]
    );
    redis.call("ZADD oxide:v1:cancelled 1 3");
    push(&redis, "ab:4", "for a cancelled one");
    assert_eq!(redis.list("queue:a"), json!(["first", "next run", "for a cancelled one"]));
    assert_eq!([redis.call("GET oxide:v1:unique:ab"), redis.call("SMEMBERS queues")], [json!("4"), json!(["a"])]);
}

#[test]
fn a_push_that_a_key_refuses_leaves_no_job_and_no_lock() {
    let redis = Redis::new();
    redis.call("SET schedule x");
    let writes = writes(&[["lock", "ab:1", "60000"], ["queue", "a", "j1"], ["schedule", "5", "j2"]]);
    assert!(redis.error(&scripts::unique::PUSH, args! { writes }).to_string().contains("WRONGTYPE"));
    assert_eq!(redis.call("KEYS *"), json!(["schedule"]));
}

#[test]
fn a_twin_waits_for_its_turn_and_is_queued_when_the_other_ends() {
    let redis = Redis::with_worker();
    redis.call(&format!("HSET {WORKING} 1:0:a first 2:0:a twin"));
    let starts = [("1:0:a", "ab:1"), ("1:0:a", "ab:1"), ("2:0:a", "ab:2")];
    assert_eq!(starts.map(|(field, lock)| redis.start(field, ["turn", lock, "60000"])), [true, true, false]);
    redis.settle([settlement("2:0:a", ["behind_twin", "9999999999", "ab:2"], &[])]);
    assert_eq!(redis.members("schedule"), json!(["twin"]));
    assert_eq!(redis.settle([ack("1:0:a", &[["lock", "ab:1", "0"]])])[3], json!(["a"]));
    assert_eq!([redis.list("queue:a"), redis.call("EXISTS schedule oxide:v1:unique:ab")], [json!(["twin"]), json!(0)]);
}
