//! Batches, and the ending of a job that has one, a lock and a waiter.

use crate::support::*;

const WAITER: &str = "oxide:v1:waiter:abc";
const TIED: &str =
    r#"{"jid":"j2","oxide_batch":"b:j2","oxide_lock":"ab:j2","oxide_waiter":["j2","oxide:v1:waiter:abc"]}"#;

/// Sends the one part of the batch "b", with the jobs j1 and j2. Each event has a callback, in a queue of its name.
fn fill(redis: &Redis, seals: bool) -> Json {
    let callbacks: serde_json::Map<_, _> = ["complete", "success", "death"]
        .iter()
        .map(|&event| (event.into(), json!([[event, event, "{\"a\":1}", true]])))
        .collect();
    let arguments = args! {
        id: "f", root: "b", lease: "3600000", starts: true, seals, parts: "1",
        openings: json!([{"bid": "b", "fields": ["linger", 60], "callbacks": callbacks}]).to_string(),
        members: r#"[["b", 0, ["j1", "j2"]]]"#,
        writes: writes(&[["queue", "a", "first"], ["lock", "ab:j2", "60000"], ["queue", "a", TIED]]),
    };
    redis.run(&scripts::batch::SEND_FILL, arguments)
}

fn fired(redis: &Redis) -> Vec<&'static str> {
    ["complete", "success", "death"]
        .into_iter()
        .filter(|event| redis.call(&format!("LLEN queue:{event}")) == 1)
        .collect()
}

fn report(redis: &Redis, kind: &str, member: &str, state: &str) {
    redis.run(&scripts::batch::REPORT, args! { members: Argument::list([args! { kind, member, state }]) });
}

#[test]
fn each_event_fires_once_and_in_order() {
    let redis = Redis::with_worker();
    assert_eq!([fill(&redis, true), fill(&redis, true)], [json!([0, []]), json!([0, []])]);
    assert_eq!(redis.list("queue:a"), json!(["first", TIED]));
    redis.call(&format!("HSET {WORKING} 1:0:a x 2:0:a y"));
    assert_eq!(redis.settle([ack("1:0:a", &[["job", "b:j1", "succeeded"]])])[3], json!([]));
    assert_eq!(redis.settle([ack("2:0:a", &[["job", "b:j2", "retrying"]])])[3], json!(["complete"]));
    report(&redis, "job", "b:j2", "succeeded");
    assert_eq!(fired(&redis), ["complete"]);
    (0..2).for_each(|_| report(&redis, "callback", "b:complete", "succeeded"));
    assert_eq!(fired(&redis), ["complete", "success"]);
}

#[test]
fn a_fill_whose_process_is_silent_is_abandoned() {
    let redis = Redis::new();
    fill(&redis, false);
    assert_eq!(redis.run(&scripts::batch::ADOPT_FILL, args! {}), 0);
    redis.call("ZADD oxide:v1:batch-fills 1 f");
    assert_eq!(redis.run(&scripts::batch::ADOPT_FILL, args! {}), 1);
    assert_eq!(fired(&redis), ["death"]);
}

#[test]
fn a_part_that_version_0_2_staged_is_applied() {
    let redis = Redis::new();
    let stage =
        "redis.call('HSET',KEYS[1],'staged',1,'sealed',1,'part:1',cmsgpack.pack({'[]','[]','1','queue','a','job'}))";
    redis.call(&format!("EVAL {stage} 1 oxide:v1:batch-fill:f"));
    redis.call("ZADD oxide:v1:batch-fills 1 f");
    redis.run(&scripts::batch::ADOPT_FILL, args! {});
    assert_eq!(redis.list("queue:a"), json!(["job"]));
}

#[test]
fn every_way_to_remove_a_job_ends_all_of_its_ties() {
    let place = || Argument::list([args! { kind: "queue", name: "", queue: "a" }]);
    for (script, arguments) in [
        (&scripts::ending::API, args! { key: "queue:a", action: "clear_queue", began: "0" }),
        (&scripts::ending::API, args! { key: "retry", action: "clear_set" }),
        (&scripts::ending::API, args! { key: "retry", action: "remove", payload: TIED, purpose: "end" }),
        (&scripts::ending::DECIDE_OVERDUE, args! {}),
        (&scripts::queued::REQUEST, args! { verb: "remove", queue: "a", kind: "queue", payload: TIED }),
        (&scripts::cancel::SEARCH, args! { id: "j2", cursor: "0", page_size: "1", places: place() }),
    ] {
        let redis = Redis::new();
        fill(&redis, true);
        ["retry", "oxide:v1:undecided"].iter().for_each(|set| _ = redis.call(&format!("ZADD {set} 1 {TIED}")));
        redis.run(script, arguments);
        let ties = (fired(&redis), redis.call("EXISTS oxide:v1:unique:ab"), redis.list(WAITER));
        assert_eq!(ties, (vec!["death"], json!(0), json!(["f:j2"])), "{}", script.name);
    }
}

#[test]
fn a_job_that_goes_on_as_a_copy_keeps_its_ties() {
    let redis = Redis::new();
    fill(&redis, true);
    let copies = Argument::list([TIED.replace("\"jid\"", "\"oxide_copy\":\"new\",\"jid\"")]);
    redis.run(&scripts::ending::API, args! { key: "queues", action: "copied", copies });
    assert_eq!(
        redis.run(&scripts::queued::REQUEST, args! { verb: "remove", queue: "a", kind: "queue", payload: TIED }),
        1
    );
    assert_eq!(
        (fired(&redis), redis.call("EXISTS oxide:v1:unique:ab"), redis.list(WAITER)),
        (vec![], json!(1), json!([]))
    );
}
