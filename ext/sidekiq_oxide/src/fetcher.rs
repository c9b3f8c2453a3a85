//! `Native::Fetcher`: what Sidekiq's threads call for each job.

use std::sync::Arc;

use magnus::value::{LazyId, ReprValue};
use magnus::{Error, Module, Object, RArray, RModule, RObject, RString, Ruby, StaticSymbol, Value, method};
use oxide::Worker;
use oxide::core::fetch::{Delivery, Next, StartStep};

use crate::convert::{self, Raised};
use crate::fork::Owned;
use crate::{effects, gvl};

/// A queue's index, a payload, its strikes, and a verdict other than to run it.
type Taken = (usize, RString, u32, Option<StaticSymbol>);

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Fetcher")]
pub struct Fetcher(pub Owned<Arc<Worker>>);

impl Fetcher {
    pub fn new(worker: Arc<Worker>) -> Self {
        Self(Owned::new(worker))
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn queue_names(ruby: &Ruby, this: &Self) -> Result<Vec<String>, Error> {
        this.0.run(ruby, |worker| worker.fetcher().queue_names().map(Into::into).collect())
    }

    /// Waits up to two seconds for a job. Its token goes straight into the execution's `@token`: Ruby can be
    /// interrupted between a return and an assignment, which would strand the job until the process ends.
    fn take(ruby: &Ruby, this: &Self, capsule: usize, execution: RObject) -> Result<Option<Taken>, Error> {
        static TOKEN: LazyId = LazyId::new("@token");
        this.0.with(ruby, |worker| {
            let Some(job) = next_job(ruby, worker.fetcher(), capsule)? else { return Ok(None) };
            execution.ivar_set(*TOKEN, job.token)?;
            let verdict = job.verdict.map(|name| ruby.sym_new(name));
            Ok(Some((job.queue, convert::payload(ruby, &job.payload)?, job.strikes, verdict)))
        })
    }

    /// Ends an attempt without waiting for Redis, and returns a mark for `await_settlement`.
    fn settle(
        ruby: &Ruby,
        this: &Self,
        token: Option<u64>,
        call: Option<usize>,
        outcome: StaticSymbol,
        raised: Option<Raised>,
        list: Option<RArray>,
    ) -> Result<u64, Error> {
        let ending = effects::ending(ruby, outcome, raised)?;
        this.0.with(ruby, |worker| Ok(worker.settle(token, call, &ending, effects::effects(ruby, worker, list)?)))
    }

    /// False if Redis will never have it, as when the process has stopped, or in a forked child.
    fn await_settlement(ruby: &Ruby, this: &Self, mark: u64) -> Result<bool, Error> {
        this.0.with(ruby, |worker| gvl::until_answered(ruby, |waker| worker.fetcher().await_settlement(mark, waker)))
    }

    fn has_settled_all(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, |worker| worker.fetcher().has_settled_all())
    }

    fn is_unsettled(ruby: &Ruby, this: &Self, token: u64) -> Result<bool, Error> {
        this.0.run(ruby, |worker| worker.fetcher().is_unsettled(token))
    }

    /// Tells Redis that a last attempt's payload has been parsed.
    fn record_parse(ruby: &Ruby, this: &Self, token: u64) -> Result<bool, Error> {
        this.record(ruby, token, |_| StartStep::parsed())
    }

    /// False if the job must not go on.
    pub fn record(&self, ruby: &Ruby, token: u64, step: impl FnOnce(&Worker) -> StartStep) -> Result<bool, Error> {
        self.0.with(ruby, |worker| {
            let step = step(worker);
            worker.fetcher().record_step(token, &step);
            gvl::until_answered(ruby, |waker| worker.fetcher().await_step(token, &step, waker))
        })
    }

    /// Leaves the queues with these keys alone, until it is called again.
    fn avoid(ruby: &Ruby, this: &Self, capsule: usize, queue_keys: Vec<String>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().avoid(capsule, &queue_keys))
    }
}

fn next_job(ruby: &Ruby, fetcher: &oxide::core::fetch::Fetcher, capsule: usize) -> Result<Option<Delivery>, Error> {
    loop {
        match fetcher.take(capsule) {
            Next::Job(job) => return Ok(Some(job)),
            Next::Pass => _ = ruby.class_thread().funcall::<_, _, Value>("pass", ())?,
            Next::Wait => return gvl::let_go(ruby, |waker| fetcher.wait(capsule, waker)),
        }
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Fetcher", ruby.class_object())?;
    class.define_method("inherited?", method!(Fetcher::is_inherited, 0))?;
    class.define_method("queue_names", method!(Fetcher::queue_names, 0))?;
    class.define_method("take", method!(Fetcher::take, 2))?;
    class.define_method("settle", method!(Fetcher::settle, 5))?;
    class.define_method("all_settled?", method!(Fetcher::has_settled_all, 0))?;
    class.define_method("unsettled?", method!(Fetcher::is_unsettled, 1))?;
    class.define_method("await_settlement", method!(Fetcher::await_settlement, 1))?;
    class.define_method("record_parse", method!(Fetcher::record_parse, 1))?;
    class.define_method("avoid", method!(Fetcher::avoid, 2))
}
