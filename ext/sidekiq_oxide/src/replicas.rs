//! `Native::Replicas`

use magnus::{Error, Module, Object, RModule, RString, Ruby, StaticSymbol, function, method};
use oxide::features::replicas::{self, Candidate, Fate};

use crate::convert::from_json;
use crate::fetcher::Fetcher;
use crate::fork::Owned;
use crate::gvl;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Replicas")]
struct Replicas(Owned<replicas::Replicas>);

impl Replicas {
    fn new(ruby: &Ruby, process: &Process, wanted: Option<usize>, redis: String) -> Result<Self, Error> {
        let redis = from_json(ruby, &redis)?;
        process
            .0
            .derive(ruby, |process| Ok(replicas::Replicas::new(wanted, redis, &process.readings.diagnostics)))
            .map(Self)
    }

    fn update(ruby: &Ruby, this: &Self, redis: String) -> Result<(), Error> {
        let redis = from_json(ruby, &redis)?;
        this.0.run(ruby, |replicas| replicas.update(redis))
    }

    fn is_idle(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, replicas::Replicas::is_idle)
    }

    fn are_expected(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, replicas::Replicas::are_expected)
    }

    fn await_receipt(ruby: &Ruby, this: &Self, info: String) -> Result<StaticSymbol, Error> {
        let fate = this.0.with(ruby, |replicas| match replicas.read_receipt(&info) {
            Some(receipt) => gvl::until_answered(ruby, |waker| replicas.await_receipt(&receipt, waker)),
            None => Ok(Fate::Safe),
        })?;
        Ok(ruby.sym_new(match fate {
            Fate::Safe => "safe",
            Fate::Lost => "lost",
            Fate::Unknown => "unknown",
        }))
    }

    fn await_start(
        ruby: &Ruby,
        this: &Self,
        fetcher: &Fetcher,
        owner: String,
        token: u64,
        is_recorded: bool,
        once: Option<(String, String, RString)>,
    ) -> Result<StaticSymbol, Error> {
        let once = once.map(|(jid, copy, payload)| (jid, copy, crate::convert::bytes(payload)));
        let job = Candidate { owner, token, is_recorded, once };
        let start = this.0.with(ruby, |replicas| {
            fetcher.0.with(ruby, |worker| {
                gvl::until_answered(ruby, |waker| replicas.await_start(worker.fetcher(), &job, waker))
            })
        })?;
        Ok(ruby.sym_new(start.name()))
    }

    fn look_again(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |replicas| gvl::let_go(ruby, |_| replicas.look_again()))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Replicas", ruby.class_object())?;
    class.define_singleton_method("new", function!(Replicas::new, 3))?;
    class.define_method("update", method!(Replicas::update, 1))?;
    class.define_method("idle?", method!(Replicas::is_idle, 0))?;
    class.define_method("expected?", method!(Replicas::are_expected, 0))?;
    class.define_method("await_receipt", method!(Replicas::await_receipt, 1))?;
    class.define_method("await_start", method!(Replicas::await_start, 5))?;
    class.define_method("look_again", method!(Replicas::look_again, 0))
}
