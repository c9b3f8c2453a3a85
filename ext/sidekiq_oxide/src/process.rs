//! `Native::Process`

use magnus::{Error, Module, Object, RHash, RModule, RString, Ruby, function, method};
use oxide::middleware::{Outcome, Push};

use crate::convert::{self, checked, duration, from_json, text, to_json};
use crate::fork::{Owned, guarded};
use crate::gvl;

type Raised = (RString, RString, RString);

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Process")]
pub struct Process(pub Owned<oxide::Process>);

impl Process {
    fn new(ruby: &Ruby, settings: String) -> Result<Self, Error> {
        guarded(ruby, || Ok(Self(Owned::new(oxide::Process::new(&from_json(ruby, &settings)?)))))
    }

    fn is_tracing(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Process::is_tracing)
    }

    /// The call's number, inverted when `perform` is to be skipped.
    fn begin_job(ruby: &Ruby, this: &Self, job: RHash, queue: RString, class: RString) -> Result<isize, Error> {
        this.0.with(ruby, |process| {
            let (call, edits) = convert::with_job(job, queue, class, None, |job| process.server.before(job))?;
            convert::assign(ruby, job, edits.set)?;
            Ok(if edits.skip_perform { !(call as isize) } else { call as isize })
        })
    }

    fn end_job(ruby: &Ruby, this: &Self, call: usize, returned: bool) -> Result<(), Error> {
        this.close_job(ruby, call, &if returned { Outcome::Success } else { Outcome::Interrupted })
    }

    fn fail_job(ruby: &Ruby, this: &Self, call: usize, shutdown: bool, raised: Raised) -> Result<(), Error> {
        let outcome = if shutdown { Outcome::Shutdown } else { Outcome::Failure };
        this.close_job(ruby, call, &outcome(convert::exception(raised)))
    }

    fn close_job(&self, ruby: &Ruby, call: usize, outcome: &Outcome) -> Result<(), Error> {
        self.0.run(ruby, |process| process.server.after(call, outcome))
    }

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

    fn end_push(
        ruby: &Ruby,
        this: &Self,
        call: usize,
        accepted: bool,
        rerouted_to: Option<RString>,
    ) -> Result<(), Error> {
        let push =
            if accepted { rerouted_to.map(text).map_or(Push::Accepted, Push::Rerouted) } else { Push::Cancelled };
        this.0.run(ruby, |process| process.client.after(call, &push))
    }

    fn fail_push(ruby: &Ruby, this: &Self, call: usize, raised: Raised) -> Result<(), Error> {
        this.0.run(ruby, |process| process.client.after(call, &Push::Failed(convert::exception(raised))))
    }

    fn trace_context(ruby: &Ruby, this: &Self, call: usize) -> Result<RHash, Error> {
        let context = ruby.hash_new();
        this.0.with(ruby, |process| convert::assign(ruby, context, process.trace_context(call))).map(|()| context)
    }

    fn annotate(ruby: &Ruby, this: &Self, call: usize, change: String) -> Result<(), Error> {
        let change = from_json(ruby, &change)?;
        this.0.run(ruby, |process| process.annotate(call, change))
    }

    fn flush_traces(ruby: &Ruby, this: &Self, timeout: f64) -> Result<(), Error> {
        this.0.with(ruby, |process| gvl::release(ruby, |_| process.flush_traces(duration(timeout))))
    }

    fn count_early_failure(ruby: &Ruby, this: &Self, queue: RString, class: RString) -> Result<(), Error> {
        this.0.run(ruby, |process| process.count_early_failure(&text(queue), &text(class)))
    }

    fn count_wait(ruby: &Ruby, this: &Self, worker: RString, timed_out: bool) -> Result<(), Error> {
        this.0.run(ruby, |process| process.count_wait(&text(worker), timed_out))
    }

    fn has_events(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Process::has_events)
    }

    fn next_event(ruby: &Ruby, this: &Self, timeout: f64) -> Result<Option<String>, Error> {
        let event =
            this.0.with(ruby, |process| gvl::release(ruby, |waker| process.next_event(waker, duration(timeout))))?;
        event.map(|event| to_json(ruby, &event)).transpose()
    }

    fn join_sampler_election(ruby: &Ruby, this: &Self, owner: String, redis: String) -> Result<(), Error> {
        let redis = from_json(ruby, &redis)?;
        this.0.with(ruby, |process| checked(ruby, process.join_sampler_election(&owner, redis)))
    }

    fn scrape(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        this.0.with(ruby, |process| gvl::release(ruby, |_| process.scrape()))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Process", ruby.class_object())?;
    class.define_singleton_method("new", function!(Process::new, 1))?;
    class.define_method("tracing?", method!(Process::is_tracing, 0))?;
    class.define_method("begin_job", method!(Process::begin_job, 3))?;
    class.define_method("end_job", method!(Process::end_job, 2))?;
    class.define_method("fail_job", method!(Process::fail_job, 3))?;
    class.define_method("begin_push", method!(Process::begin_push, 4))?;
    class.define_method("end_push", method!(Process::end_push, 3))?;
    class.define_method("fail_push", method!(Process::fail_push, 2))?;
    class.define_method("trace_context", method!(Process::trace_context, 1))?;
    class.define_method("annotate", method!(Process::annotate, 2))?;
    class.define_method("flush_traces", method!(Process::flush_traces, 1))?;
    class.define_method("count_early_failure", method!(Process::count_early_failure, 2))?;
    class.define_method("count_wait", method!(Process::count_wait, 2))?;
    class.define_method("events?", method!(Process::has_events, 0))?;
    class.define_method("next_event", method!(Process::next_event, 1))?;
    class.define_method("join_sampler_election", method!(Process::join_sampler_election, 2))?;
    class.define_method("scrape", method!(Process::scrape, 0))
}
