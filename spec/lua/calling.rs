//! Arguments and errors.

use crate::support::*;

#[test]
fn redis_loads_every_script() {
    let redis = Redis::new();
    assert!(scripts::ALL.len() > 40);
    for script in scripts::ALL {
        let loaded = redis::cmd("SCRIPT").arg("LOAD").arg(script.text).exec(&mut *redis.0.borrow_mut());
        assert_eq!((script.name, loaded.map_err(|error| script.locate(&error.to_string()))), (script.name, Ok(())));
    }
}

#[test]
fn any_bytes_pass_unchanged() {
    let (redis, payload) = (Redis::new(), Vec::from_iter(0..=u8::MAX));
    redis.run(
        &scripts::unique::PUSH,
        args! { writes: Argument::list([args! { value: &payload, target: "a", kind: "queue" }]) },
    );
    assert_eq!(redis::cmd("RPOP").arg("queue:a").query::<Vec<u8>>(&mut *redis.0.borrow_mut()).unwrap(), payload);
}

#[test]
fn a_wrong_call_is_refused_by_name() {
    let redis = Redis::new();
    for (arguments, fault) in [
        (args! {}, "unique/push needs `writes`"),
        (args! { writes: none(), write: "x" }, "unique/push takes no `write`"),
        (args! { writes: "x" }, "unique/push takes another type for `writes`"),
        (args! { writes: Argument::list([args! { kind: "queue", target: "a" }]) }, "unique/push needs `value`"),
    ] {
        assert_eq!(redis.error(&scripts::unique::PUSH, arguments).detail(), Some(fault));
    }
}

#[test]
fn an_error_names_the_file_and_line_that_raised_it() {
    let redis = Redis::new();
    redis.call("SET text x");
    let in_script = redis.error(&scripts::store::HISTORY, args! { list: "text", record: "", kept: "1", seconds: "1" });
    let acquiring =
        args! { slots: "text", charges: "none", kind: "window", size: "1", span: "1", used: "1", token: "t" };
    let in_library = redis.error(&scripts::limits::LIMITER_RATE, acquiring);
    for (error, file, command) in [(in_script, "history.lua", "'LPUSH'"), (in_library, "slots.lua", "'ZCARD'")] {
        let message = error.to_string();
        let mut place = message[message.find("src/").expect(&message)..].split(':');
        let (path, line) = (place.next().unwrap(), place.next().unwrap().trim_end_matches('.'));
        let text = std::fs::read_to_string(path).unwrap();
        assert!(
            path.ends_with(file) && text.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().contains(command)
        );
        assert!(message.contains("WRONGTYPE") && error.into_server_errors().is_some(), "{message}");
    }
}
