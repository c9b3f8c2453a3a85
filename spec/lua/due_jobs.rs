//! How entries leave a sorted set.

use crate::support::*;

const CLAIM: f64 = 9e9;

fn read(redis: &Redis, now: f64, claimed_until: Option<f64>) -> Json {
    let arguments = args! { set: "schedule", now, most: "9", budget: "99", claimed_until, life: "60000" };
    redis.run(&scripts::schedule::READ_DUE, arguments)[1].clone()
}

/// Each entry goes to the queue of its own name.
fn commit(redis: &Redis, entries: &[&str], is_repeat: bool) -> Json {
    let moves = entries.iter().map(|entry| {
        args! { entry, score_if_it_stays: "7", has_push: true, writes: writes(&[["queue", entry, "job"]]) }
    });
    let arguments = args! {
        set: "schedule", lowest: CLAIM, highest: CLAIM, is_unbroken: true, is_repeat, dead_since: "0", dead_last_rank: "-9",
        moves: Argument::list(moves), other_keys: none(),
    };
    redis.run(&scripts::schedule::MOVE, arguments)
}

#[test]
fn claimed_entries_are_kept_from_others_and_pushed_once() {
    let redis = Redis::new();
    redis.call("ZADD schedule 1 a 2 b 99 later");
    assert_eq!([read(&redis, 5.0, Some(CLAIM)), read(&redis, 1e10, None)], [json!(["a", "b"]), json!(["later"])]);
    let rescoring = args! { set: "schedule", score: "1", life: "0", entries: Argument::list(["a", "none"]) };
    assert_eq!(redis.run(&scripts::schedule::RESCORE, rescoring), json!(["claimed", "gone"]));
    assert_eq!(
        [false, true].map(|again| commit(&redis, &["a", "b"], again)),
        [json!(["done", "done"]), json!(["gone", "gone"])]
    );
    assert_eq!([redis.list("queue:a"), redis.members("schedule")], [json!(["job"]), json!(["later"])]);
}

#[test]
fn a_deleted_entry_is_not_pushed_and_a_refused_one_stays() {
    let redis = Redis::new();
    redis.call("ZADD schedule 1 deleted 2 debounced 3 refused");
    redis.call("SET queue:refused x");
    read(&redis, 5.0, Some(CLAIM));
    for (payload, purpose) in [("deleted", "end"), ("debounced", "debounce")] {
        redis.run(&scripts::ending::API, args! { key: "schedule", action: "remove", payload, purpose });
    }
    let fates = commit(&redis, &["deleted", "debounced", "refused"], false);
    assert!(fates[0] == "gone" && fates[1] == "done" && fates[2].as_str().unwrap().contains("WRONGTYPE"), "{fates}");
    assert_eq!(read(&redis, 7.0, None), json!(["refused"]));
}
