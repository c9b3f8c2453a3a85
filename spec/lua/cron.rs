//! A cron entry's occurrence, from its tick to its job.

use crate::support::*;

const TIMING: &str = r#"{"enabled":true}"#;

/// With the entry "e", which was registered at the time 100.
fn with_entry() -> Redis {
    let redis = Redis::with_worker();
    let entries = Argument::list([args! { name: "e", timing: TIMING, class: "C", last: "0" }]);
    let arguments =
        args! { now: "100", file: "v1", file_life: "5", booting: true, forget_after: "999", app: "{}", entries };
    assert_eq!(redis.run(&scripts::cron::REGISTER, arguments), json!([[100], []]));
    redis
}

/// The pending runs.
fn tick(redis: &Redis, occurrence: u64) -> Json {
    let due =
        Argument::list([args! { name: "e", timing: TIMING, class: "C", occurrence, in_time: true, is_added: false }]);
    redis.run(&scripts::cron::TICK, args! { now: occurrence, file: "v1", file_life: "5", due })[1].clone()
}

#[test]
fn an_occurrence_is_claimed_by_one_live_process_and_pushed_once() {
    let redis = with_entry();
    assert_eq!([100, 101, 101].map(|second| tick(&redis, second)), [json!([]), json!(["101:e"]), json!(["101:e"])]);
    let claim = |owner: &str| {
        let runs = Argument::list([args! { run: "101:e", is_added: false }]);
        redis.run(&scripts::cron::CLAIM, args! { now: "101", owner, file_life: "5", runs })
    };
    assert_eq!(["dead", "me", "peer"].map(claim), [json!(["101:e"]), json!(["101:e"]), json!([])]);
    for owner in ["me", "dead"] {
        let writes = writes(&[["queue", "a", "job"]]);
        redis.run(&scripts::cron::RECORD, args! { owner, run: "101:e", next_try: "102", is_pushed: true, writes });
    }
    assert_eq!([redis.list("queue:a"), tick(&redis, 101)], [json!(["job"]), json!([])]);
}

#[test]
fn disabling_drops_the_pending_runs_and_enabling_makes_up_for_none() {
    let redis = with_entry();
    let control = |now: u64, action: &str| redis.run(&scripts::cron::CONTROL, args! { now, name: "e", action });
    tick(&redis, 101);
    assert_eq!([control(101, "disable"), tick(&redis, 102)], [json!(["disabled", 1, ["v1"]]), json!([])]);
    assert_eq!([control(103, "enable"), tick(&redis, 103)], [json!(["enabled", 0, ["v1"]]), json!([])]);
    assert_eq!(tick(&redis, 104), json!(["104:e"]));
}
