//! A plain job: its fetch, its settlement and its recovery.

use crate::support::*;

fn take(redis: &Redis, epoch: &str, (room, budget, half): (u64, u64, bool), queues: &[&str]) -> Json {
    let queues = Argument::list(queues.iter().map(|name| args! { key: format!("queue:{name}"), quota: 10_u64 }));
    redis.run(&scripts::working_set::TAKE, args! { working: WORKING, epoch, token: 7_u64, room, budget, half, queues })
}

#[test]
fn a_fetch_takes_the_oldest_jobs_within_its_room_its_bytes_and_its_half() {
    for (bounds, reply) in [
        ((4, 99, false), json!([[0, ["a1", "a2", "a3"]], [1, ["b1"]]])),
        ((2, 99, false), json!([[1, ["a1", "a2"]], [-1, []]])),
        ((9, 3, false), json!([[1, ["a1", "a2"]], [-1, []]])),
        ((9, 99, true), json!([[1, ["a1", "a2"]], [-1, []]])),
    ] {
        let redis = Redis::with_worker();
        redis.call("LPUSH queue:a a1 a2 a3");
        redis.call("LPUSH queue:b b1 b2");
        assert_eq!(take(&redis, "1", bounds, &["a", "b"]), reply);
        assert_eq!(redis.call(&format!("HMGET {WORKING} 7:0:a 8:0:a")), json!(["a1", "a2"]));
        assert_eq!(redis.call("LLEN queue:a"), reply[0][0]);
    }
}

#[test]
fn a_fetch_does_nothing_in_a_closed_epoch_and_passes_a_key_of_another_type() {
    let redis = Redis::with_worker();
    redis.call("SET queue:a x");
    redis.call("LPUSH queue:b b1");
    assert_eq!(take(&redis, "0", (9, 99, false), &["b"]), Json::Null);
    let reply = take(&redis, "1", (9, 99, false), &["a", "b"]);
    assert!(reply[0][0].as_str().unwrap().contains("WRONGTYPE"));
    assert_eq!(reply[1], json!([0, ["b1"]]));
}

#[test]
fn a_settlement_moves_its_job_and_applies_its_effects_once() {
    let redis = Redis::with_worker();
    redis.call("LPUSH queue:a other");
    redis.call(&format!("HSET {WORKING} 1:0:a j1 2:0:a j2 3:0:a j3 4:0:a j4"));
    for _ in 0..2 {
        let reply = redis.settle([
            settlement("1:0:a", ["retry", "5", "again"], &[["notice", "waiter", "f:1"]]),
            settlement("2:0:a", ["dead", "6", "buried"], &[["pill", "record", ""]]),
            settlement("3:0:a", ["front", "", ""], &[]),
            settlement("4:0:a", ["back", "", ""], &[]),
        ]);
        assert_eq!(reply, json!([[], null, [], []]));
    }
    assert_eq!([redis.members("retry"), redis.members("dead")], [json!(["again"]), json!(["buried"])]);
    assert_eq!([redis.list("waiter"), redis.list("oxide:v1:incidents")], [json!(["f:1"]), json!(["record"])]);
    assert_eq!(
        [redis.list("queue:a"), redis.call(&format!("HLEN {WORKING}"))],
        [json!(["j3", "other", "j4"]), json!(2)]
    );
    // `LIFE` in waiter/mod.rs.
    assert!((21_500..=21_600).contains(&redis.call("TTL waiter").as_u64().unwrap()));
}

#[test]
fn a_job_that_its_destination_refuses_stays_and_has_no_effects() {
    let redis = Redis::with_worker();
    redis.call("SET retry x");
    redis.call(&format!("HSET {WORKING} 1:0:a j1 2:0:a j2"));
    let reply =
        redis.settle([ack("1:0:a", &[]), settlement("2:0:a", ["retry", "5", "e"], &[["notice", "waiter", "f"]])]);
    assert_eq!(reply[0][0][0], 1);
    assert_eq!(
        [redis.call(&format!("HMGET {WORKING} 1:0:a 2:0:a")), redis.list("waiter")],
        [json!([null, "j2"]), json!([])]
    );
}

#[test]
fn recovery_waits_for_the_lease_and_strikes_what_may_have_run() {
    let redis = Redis::with_worker();
    redis.call("LPUSH queue:a later");
    redis.call(&format!("HSET {WORKING} 1:0:a fresh 2:2:a unstarted 3:2:a started started:3 1"));
    let fields = ["3:2:a", "2:2:a", "1:0:a"];
    assert_eq!(redis.recover(1, &fields), Json::Null);
    assert_eq!(
        redis.recover(u64::MAX, &fields),
        json!([3, [["a", "started"], ["a", "unstarted"], ["a", "fresh"]], 1, null])
    );
    assert_eq!(redis.call(&format!("EXISTS {WORKING} oxide:v1:leases")), 0);
    assert_eq!(redis.call("HMGET oxide:v1:incidents:totals recoveries crashes"), json!(["3", "1"]));

    redis.call(&format!("HSET {WORKING} epoch 2"));
    assert_eq!(take(&redis, "2", (9, 99, false), &["a"]), json!([[0, [1, 2, 3, "later"]]]));
    assert_eq!(
        [redis.call(&format!("HGET {WORKING} 7:1:a")), redis.members("oxide:v1:strikes")],
        [json!("fresh"), json!([])]
    );
}

#[test]
fn a_renewal_lists_lapsed_leases_only_after_a_grace() {
    let redis = Redis::with_worker();
    let renew = |owner: &str| {
        let arguments = args! { owner, lease: 30_000_u64, report: "{}", waiting_queues: "none", signs_of_work: Argument::list(["work"]) };
        redis.run(&scripts::recovery::RENEW, arguments)
    };
    redis.call("ZADD oxide:v1:leases 5 peer");
    assert_eq!([&renew("stranger"), &renew("me")[1]], [&Json::Null, &json!([])]);
    redis.call("HSET oxide:v1:pulse grace 0");
    redis.call("SET work 1");
    assert_eq!(renew("me").as_array().unwrap()[1..], [json!([["peer", 5]]), json!([]), json!(1)]);
}
