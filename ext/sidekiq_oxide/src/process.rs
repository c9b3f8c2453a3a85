//! `Native::Process`

use magnus::value::LazyId;
use magnus::{Error, Module, Object, RHash, RModule, RObject, RString, Ruby, StaticSymbol, function, method};
use oxide::core::middleware::PushResult;
use oxide::features::expiry;

use crate::convert::{self, Raised, checked, duration, from_json, text, to_json};
use crate::fork::{Owned, guarded};
use crate::{effects, gvl};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Process")]
pub struct Process(pub Owned<oxide::Process>);

impl Process {
    fn new(ruby: &Ruby, settings: String) -> Result<Self, Error> {
        guarded(ruby, || Ok(Self(Owned::new(oxide::Process::new(&from_json(ruby, &settings)?)))))
    }

    fn is_tracing(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Process::is_tracing)
    }

    fn pushes_metrics(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Process::pushes_metrics)
    }

    /// Opens the server chain for a job. The call's number goes straight into the execution's `@call`: Ruby can be
    /// interrupted between a return and an assignment, which would leak it. Returns whether the job has only Sidekiq's
    /// own fields.
    fn begin_job(
        ruby: &Ruby,
        this: &Self,
        execution: RObject,
        job: RHash,
        queue: RString,
        class: RString,
    ) -> Result<bool, Error> {
        static CALL: LazyId = LazyId::new("@call");
        this.0.with(ruby, |process| {
            let ((call, edits), is_bare) = convert::with_job(job, queue, class, None, |job| {
                (process.server.before(job), job.fields.are_only_sidekiqs())
            })?;
            execution.ivar_set(*CALL, call)?;
            convert::assign(ruby, job, edits.set).map(|()| is_bare)
        })
    }

    /// Closes the server chain for a job that ran inline. A fetched one ends with `Fetcher#settle`.
    fn end_job(
        ruby: &Ruby,
        this: &Self,
        call: usize,
        outcome: StaticSymbol,
        raised: Option<Raised>,
    ) -> Result<(), Error> {
        let ending = effects::ending(ruby, outcome, raised)?;
        this.0.run(ruby, |process| process.server.after(call, &ending))
    }

    /// Opens the client chain for a job, and returns the call's number.
    fn begin_push(
        ruby: &Ruby,
        this: &Self,
        job: RHash,
        queue: RString,
        class: RString,
        ambient: Option<RHash>,
    ) -> Result<usize, Error> {
        this.0.with(ruby, |process| {
            let (call, edits) = convert::with_job(job, queue, class, ambient, |job| process.client.before(job))?;
            convert::assign(ruby, job, edits.set).map(|()| call)
        })
    }

    /// Closes the client chain for a job that goes to Redis, perhaps to another queue than it began with.
    fn accept_push(ruby: &Ruby, this: &Self, call: usize, rerouted_to: Option<RString>) -> Result<(), Error> {
        let push = rerouted_to.map(text).map_or(PushResult::Accepted, PushResult::Rerouted);
        this.0.run(ruby, |process| process.client.after(call, &push))
    }

    /// Closes the client chain for a job that a middleware stopped, or raised on.
    fn refuse_push(ruby: &Ruby, this: &Self, call: usize, raised: Option<Raised>) -> Result<(), Error> {
        let push = raised.map(convert::exception).map_or(PushResult::Cancelled, PushResult::Failed);
        this.0.run(ruby, |process| process.client.after(call, &push))
    }

    fn trace_context(ruby: &Ruby, this: &Self, call: usize) -> Result<RHash, Error> {
        let context = ruby.hash_new();
        this.0.with(ruby, |process| convert::assign(ruby, context, process.trace_context(call))).map(|()| context)
    }

    fn annotate(ruby: &Ruby, this: &Self, call: usize, change: String) -> Result<(), Error> {
        let change = from_json(ruby, &change)?;
        this.0.run(ruby, |process| process.annotate(call, change))
    }

    fn flush_telemetry(ruby: &Ruby, this: &Self, timeout: f64) -> Result<(), Error> {
        this.0.with(ruby, |process| gvl::let_go(ruby, |_| process.flush_telemetry(duration(timeout))))
    }

    fn count_enqueued(ruby: &Ruby, this: &Self, queue: RString, class: RString, count: u64) -> Result<(), Error> {
        this.0.run(ruby, |process| process.count_enqueued(&text(queue), &text(class), count))
    }

    fn count_duplicate(ruby: &Ruby, this: &Self, queue: RString, class: RString) -> Result<(), Error> {
        this.0.run(ruby, |process| process.count_duplicate(&text(queue), &text(class)))
    }

    fn count_wait(ruby: &Ruby, this: &Self, worker: RString, timed_out: bool) -> Result<(), Error> {
        this.0.run(ruby, |process| process.count_wait(&text(worker), timed_out))
    }

    fn note_outbox(
        ruby: &Ruby,
        this: &Self,
        name: RString,
        key: RString,
        rows: Option<u64>,
        age: f64,
    ) -> Result<(), Error> {
        this.0.run(ruby, |process| process.note_outbox(&text(name), &text(key), rows, age))
    }

    fn has_events(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Process::has_events)
    }

    fn next_event(ruby: &Ruby, this: &Self, timeout: f64) -> Result<Option<String>, Error> {
        let event =
            this.0.with(ruby, |process| gvl::let_go(ruby, |waker| process.next_event(waker, duration(timeout))))?;
        event.map(|event| to_json(ruby, &event)).transpose()
    }

    fn join_sampler_election(ruby: &Ruby, this: &Self, owner: String, redis: String) -> Result<(), Error> {
        let redis = from_json(ruby, &redis)?;
        this.0.with(ruby, |process| checked(ruby, process.join_sampler_election(&owner, redis)))
    }

    fn scrape(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        this.0.with(ruby, |process| gvl::let_go(ruby, |_| process.scrape()))
    }
}

/// Ruby gives the time, since a test may have set its clock.
fn is_expired(ruby: &Ruby, job: RHash, now: f64) -> Result<bool, Error> {
    guarded(ruby, || convert::with_fields(job, |job| expiry::is_expired(job, now)))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("expired?", function!(is_expired, 2))?;
    let class = native.define_class("Process", ruby.class_object())?;
    class.define_singleton_method("new", function!(Process::new, 1))?;
    class.define_method("tracing?", method!(Process::is_tracing, 0))?;
    class.define_method("pushes_metrics?", method!(Process::pushes_metrics, 0))?;
    class.define_method("begin_job", method!(Process::begin_job, 4))?;
    class.define_method("end_job", method!(Process::end_job, 3))?;
    class.define_method("begin_push", method!(Process::begin_push, 4))?;
    class.define_method("accept_push", method!(Process::accept_push, 2))?;
    class.define_method("refuse_push", method!(Process::refuse_push, 2))?;
    class.define_method("trace_context", method!(Process::trace_context, 1))?;
    class.define_method("annotate", method!(Process::annotate, 2))?;
    class.define_method("flush_telemetry", method!(Process::flush_telemetry, 1))?;
    class.define_method("count_enqueued", method!(Process::count_enqueued, 3))?;
    class.define_method("count_duplicate", method!(Process::count_duplicate, 2))?;
    class.define_method("count_wait", method!(Process::count_wait, 2))?;
    class.define_method("note_outbox", method!(Process::note_outbox, 4))?;
    class.define_method("events?", method!(Process::has_events, 0))?;
    class.define_method("next_event", method!(Process::next_event, 1))?;
    class.define_method("join_sampler_election", method!(Process::join_sampler_election, 2))?;
    class.define_method("scrape", method!(Process::scrape, 0))
}
