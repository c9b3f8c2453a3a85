//! Wait lists, paused classes and the limiter.

use crate::support::*;

const RULES: &str = "oxide:v1:rules:me";
const JOBS: [&str; 3] = [r#"{"class":"L","n":1}"#, r#"{"class":"L","n":2}"#, r#"{"class":"L","n":3}"#];
const PLAIN: &str = r#"{"class":"P"}"#;

fn take(redis: &Redis, token: u64) -> Json {
    let arguments = args! {
        working: WORKING, epoch: "1", token, room: 9_u64, budget: 999_u64, half: false, owner: "me", rules: RULES,
        wait_list_room: 9_u64, other_keys: none(),
        queues: Argument::list([args! { key: "queue:a", quota: 9_u64, for_wait_lists: 9_u64 }]),
    };
    redis.run(&scripts::limits::TAKE, arguments)[0][1].clone()
}

fn claim(redis: &Redis, claim: &str) -> Json {
    redis.run(&scripts::limits::CLAIM_UNCLASSIFIED, args! { queue: "a", claim, rules: RULES })
}

/// The first job runs under token 2, and the others wait for its slot.
fn with_one_running() -> Redis {
    let redis = Redis::with_worker();
    redis.call(&format!("HSET {RULES} class:L 1 size:one/0 1"));
    redis.call(&format!("LPUSH queue:a {} {PLAIN}", JOBS.join(" ")));
    assert_eq!(take(&redis, 1), json!([PLAIN]));
    assert_eq!(claim(&redis, "mine"), json!(JOBS));
    let lists = Argument::list(["|one/0"; 3]);
    redis.run(&scripts::limits::COMMIT_CLASSIFIED, args! { queue: "a", claim: "mine", rules: RULES, lists });
    assert_eq!([take(&redis, 2), take(&redis, 3)], [json!([JOBS[0]]), json!([])]);
    redis
}

#[test]
fn one_process_at_a_time_classifies_a_queue() {
    let redis = Redis::new();
    redis.call("LPUSH oxide:v1:unclassified:a job");
    let began = std::time::Instant::now();
    assert_eq!(claim(&redis, "mine"), json!(["job"]));
    // A claim lapses after a second, which a stalled machine can take.
    assert!(claim(&redis, "other").is_null() || began.elapsed().as_millis() > 900);
}

#[test]
fn a_slot_passes_to_the_next_job_and_nothing_is_left_behind() {
    let redis = with_one_running();
    assert!(!redis.start("1:0:a", ["slots", "|one/0", ""]));
    for (ended, token, next) in
        [("2:0:a", 3, json!([JOBS[1]])), ("3:0:a", 4, json!([JOBS[2]])), ("4:0:a", 5, json!([]))]
    {
        assert_eq!(redis.settle([ack(ended, &[])])[2], json!(["a"]));
        assert_eq!(take(&redis, token), next);
    }
    assert_eq!(redis.call("DBSIZE"), redis.call(&format!("EXISTS {WORKING} {RULES} oxide:v1:leases")));
}

#[test]
fn recovery_frees_the_slot_and_release_returns_the_jobs_in_order() {
    let redis = with_one_running();
    redis.recover(u64::MAX, &["2:0:a", "1:0:a"]);
    assert_eq!([redis.call("EXISTS oxide:v1:slots:one/0"), redis.list("queue:a")], [json!(0), json!([PLAIN])]);
    assert_eq!(redis.run(&scripts::queued::REQUEST, args! { verb: "count", queue: "a" }), json!([1, 3]));
    assert_eq!(redis.run(&scripts::limits::RELEASE, args! { queue: "a" }), json!([3, 0, 0]));
    assert_eq!(redis.list("queue:a"), json!([JOBS[0], JOBS[1], JOBS[2], PLAIN]));
}

#[test]
fn the_jobs_of_a_paused_class_are_held_until_it_is_resumed() {
    let redis = Redis::with_worker();
    redis.call("SADD oxide:v1:paused-classes L");
    redis.call(&format!("LPUSH queue:a {} {PLAIN} {}", JOBS[0], JOBS[1]));
    assert_eq!([take(&redis, 1), redis.list("oxide:v1:held:L@a")], [json!([PLAIN]), json!(JOBS[..2])]);
    redis.call("DEL oxide:v1:paused-classes");
    assert_eq!(redis.run(&scripts::limits::RESUME, args! { class: "L", queue: "a" }), 0);
    assert_eq!([redis.list("queue:a"), redis.call("EXISTS oxide:v1:held-lists")], [json!(JOBS[..2]), json!(0)]);
}

#[test]
fn a_concurrent_limiter_admits_its_size_and_knows_a_repeat() {
    let redis = Redis::new();
    let acquire = |token: &str| {
        redis.run(&scripts::limits::LIMITER_ACQUIRE, args! { slots: "s", size: "2", lock_timeout: "60000", token }) == 0
    };
    assert_eq!(["a", "b", "c", "a"].map(acquire), [true, true, false, true]);
    redis.run(&scripts::limits::LIMITER_FREE, args! { slots: "s", freed: "freed", token: "a" });
    assert_eq!((acquire("c"), redis.call("LLEN freed")), (true, json!(1)));
}

#[test]
fn each_kind_of_rate_admits_what_fits_and_knows_a_repeat() {
    let redis = Redis::new();
    for kind in ["window", "bucket", "leaky"] {
        let charge = |(token, used): (&str, u32)| {
            let arguments = args! { slots: "none", charges: kind, kind, size: "5", span: "100000000000", used, token };
            redis.run(&scripts::limits::LIMITER_RATE, arguments) == 0
        };
        assert_eq!(
            [("a", 3), ("b", 3), ("a", 3), ("c", 2), ("d", 1)].map(charge),
            [true, false, true, true, false],
            "{kind}"
        );
    }
}

#[test]
fn the_booking_of_a_deleted_job_goes_to_the_next() {
    let redis = Redis::new();
    let book = |token: &str| {
        let reply = redis
            .run(&scripts::limits::LIMITER_BOOKING, args! { bookings: "b", wait: "3600000", length: "3600000", token });
        redis.run(
            &scripts::limits::LIMITER_CONFIRMATION,
            args! { bookings: "b", booking: reply[1].as_str(), score: token },
        );
        redis.call(&format!("ZADD schedule {token} job{token}"));
        (reply[0].as_f64().unwrap() / 3.6e6).round()
    };
    assert_eq!(["1", "2", "3"].map(book), [1.0, 2.0, 3.0]);
    redis.call("ZREM schedule job2");
    assert_eq!(["4", "5"].map(book), [2.0, 4.0]);
}
