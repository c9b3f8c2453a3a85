//! One `redis-server` for all tests, in which each has a database of its own.

use std::cell::RefCell;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use redis::Value;
pub use serde_json::{Value as Json, json};
pub use sidekiq_oxide_core::args;
pub use sidekiq_oxide_core::core::store::{Argument, Script, scripts};

pub const WORKING: &str = "oxide:v1:working:me";

/// The socket's path. The shell stops the server when this process ends, and so closes the shell's input.
static SERVER: LazyLock<(String, Child)> = LazyLock::new(|| {
    let socket = format!("{}/oxide-lua-{}.sock", std::env::temp_dir().display(), std::process::id());
    let serve = r#"redis-server --port 0 --unixsocket "$0" --save '' --databases 100 & read -r _; kill $!"#;
    let shell = Command::new("sh").args(["-c", serve, &socket]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
    (socket, shell.unwrap())
});

pub struct Redis(pub RefCell<redis::Connection>);

impl Redis {
    pub fn new() -> Self {
        static USED: AtomicUsize = AtomicUsize::new(0);
        let url = format!("unix://{}?db={}", SERVER.0, USED.fetch_add(1, Ordering::Relaxed));
        let (client, began) = (redis::Client::open(url).unwrap(), Instant::now());
        loop {
            match client.get_connection() {
                Ok(connection) => return Self(connection.into()),
                Err(error) if began.elapsed().as_secs() > 20 => panic!("Is redis-server on PATH? {error}"),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// With the process "me" registered in epoch 1.
    pub fn with_worker() -> Self {
        let redis = Self::new();
        redis.run(
            &scripts::working_set::REGISTER,
            args! { working: WORKING, owner: "me", lease: 30_000_u64, epoch: "1" },
        );
        redis
    }

    /// A command, whose words have no spaces.
    pub fn call(&self, line: &str) -> Json {
        let mut command = redis::Cmd::new();
        line.split(' ').for_each(|word| _ = command.arg(word));
        as_json(command.query(&mut *self.0.borrow_mut()).unwrap())
    }

    pub fn run(&self, script: &Script, arguments: Argument) -> Json {
        as_json(script.invoke(&mut *self.0.borrow_mut(), &arguments).unwrap())
    }

    pub fn error(&self, script: &Script, arguments: Argument) -> redis::RedisError {
        script.invoke::<Value>(&mut *self.0.borrow_mut(), &arguments).unwrap_err()
    }

    /// Oldest first.
    pub fn list(&self, key: &str) -> Json {
        self.call(&format!("LRANGE {key} 0 -1")).as_array().unwrap().iter().rev().cloned().collect()
    }

    pub fn members(&self, key: &str) -> Json {
        self.call(&format!("ZRANGE {key} 0 -1"))
    }

    pub fn settle(&self, settlements: impl IntoIterator<Item = Argument<'static>>) -> Json {
        let arguments = args! {
            working: WORKING, epoch: "1", owner: "me", rules: "oxide:v1:rules:me", dead_since: "0", dead_last_rank: "-3",
            settlements: Argument::list(settlements), other_keys: none(),
        };
        self.run(&scripts::working_set::SETTLE, arguments)
    }

    /// Whether the job may start.
    pub fn start(&self, field: &str, [kind, first, second]: [&str; 3]) -> bool {
        let jobs = Argument::list([args! { field, conditions: Argument::list([args! { kind, first, second }]) }]);
        self.run(&scripts::working_set::START, args! { working: WORKING, epoch: "1", owner: "me", jobs }) == json!([""])
    }

    /// As a peer does that has found the lease of "me" lapsed before this time.
    pub fn recover(&self, lapsed_before: u64, fields: &[&str]) -> Json {
        let arguments = args! {
            working: WORKING, rules_to_remove: "oxide:v1:rules:me", owner: "me", crashed: true, budget: 1000_u64,
            lapsed_before, fields: Argument::list(fields), other_keys: none(),
        };
        self.run(&scripts::working_set::RETURN_JOBS, arguments)
    }
}

pub fn none() -> Argument<'static> {
    Argument::List(Vec::new())
}

pub fn settlement(
    field: &'static str,
    [destination, score, entry]: [&'static str; 3],
    effects: &[[&'static str; 3]],
) -> Argument<'static> {
    let effects = Argument::list(effects.iter().map(|&[kind, first, second]| args! { kind, first, second }));
    args! { field, destination, score, entry, entry_end: "", microseconds: "5", effects }
}

pub fn ack(field: &'static str, effects: &[[&'static str; 3]]) -> Argument<'static> {
    settlement(field, ["", "", ""], effects)
}

pub fn writes<'a>(writes: &[[&'a str; 3]]) -> Argument<'a> {
    Argument::list(writes.iter().map(|&[kind, target, value]| args! { kind, target, value }))
}

fn as_json(value: Value) -> Json {
    match value {
        Value::Nil => Json::Null,
        Value::Int(number) => number.into(),
        Value::Array(values) => values.into_iter().map(as_json).collect(),
        text => redis::from_redis_value::<String>(text).unwrap().into(),
    }
}
