//! `Native::ReliablePush` and `Native::PushBuffer`

use std::path::PathBuf;

use magnus::{Error, Module, Object, RArray, RModule, Ruby, function, method};
use oxide::features::reliable_push;

use crate::convert::{checked, duration, from_json, to_json};
use crate::fork::Owned;
use crate::process::Process;
use crate::{effects, gvl};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::ReliablePush")]
struct ReliablePush(Owned<reliable_push::ReliablePush>);

impl ReliablePush {
    fn new() -> Self {
        Self(Owned::new(reliable_push::ReliablePush::default()))
    }

    fn show_in(ruby: &Ruby, this: &Self, process: &Process) -> Result<(), Error> {
        this.0.with(ruby, |shared| process.0.run(ruby, |process| shared.show_in(&process.readings)))
    }

    fn next_event(ruby: &Ruby, this: &Self, timeout: f64) -> Result<Option<String>, Error> {
        let event =
            this.0.with(ruby, |shared| gvl::let_go(ruby, |waker| shared.next_event(waker, duration(timeout))))?;
        event.map(|event| to_json(ruby, &event)).transpose()
    }

    fn open(
        ruby: &Ruby,
        this: &Self,
        address: String,
        redis: String,
        folder: Option<PathBuf>,
        replicas: Option<usize>,
    ) -> Result<PushBuffer, Error> {
        let redis = from_json(ruby, &redis)?;
        let open =
            |shared: &reliable_push::ReliablePush| gvl::let_go(ruby, |_| shared.open(address, redis, folder, replicas));
        this.0.derive(ruby, |shared| checked(ruby, open(shared)?)).map(PushBuffer)
    }
}

#[magnus::wrap(class = "Sidekiq::Oxide::Native::PushBuffer")]
struct PushBuffer(Owned<reliable_push::PushBuffer>);

impl PushBuffer {
    fn takes_pushes(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, reliable_push::PushBuffer::takes_pushes)
    }

    fn is_nearly_sent(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, reliable_push::PushBuffer::is_nearly_sent)
    }

    fn refusal(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.0.run(ruby, reliable_push::PushBuffer::refusal)
    }

    fn keep(ruby: &Ruby, this: &Self, writes: RArray) -> Result<u64, Error> {
        let writes = effects::writes(writes)?;
        this.0.with(ruby, |buffer| checked(ruby, gvl::let_go(ruby, |_| buffer.keep(writes))?))
    }

    fn suspend(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |buffer| gvl::let_go_for_system_call(ruby, || buffer.suspend()))
    }

    fn resume(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.with(ruby, |buffer| checked(ruby, buffer.resume()))
    }

    fn await_sent(ruby: &Ruby, this: &Self, mark: Option<u64>, timeout: f64) -> Result<bool, Error> {
        this.0.with(ruby, |buffer| gvl::let_go(ruby, |waker| buffer.await_sent(mark, duration(timeout), waker)))
    }

    fn unsent(ruby: &Ruby, this: &Self) -> Result<Vec<String>, Error> {
        this.0.with(ruby, |buffer| gvl::let_go(ruby, |_| buffer.unsent()))
    }

    fn update(ruby: &Ruby, this: &Self, redis: String) -> Result<(), Error> {
        let redis = from_json(ruby, &redis)?;
        this.0.run(ruby, |buffer| buffer.update(redis))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.const_set("PASSING_CODES", reliable_push::PASSING_CODES.to_vec())?;
    let class = native.define_class("ReliablePush", ruby.class_object())?;
    class.define_singleton_method("new", function!(ReliablePush::new, 0))?;
    class.define_method("show_in", method!(ReliablePush::show_in, 1))?;
    class.define_method("next_event", method!(ReliablePush::next_event, 1))?;
    class.define_method("open", method!(ReliablePush::open, 4))?;
    let class = native.define_class("PushBuffer", ruby.class_object())?;
    class.define_method("takes_pushes?", method!(PushBuffer::takes_pushes, 0))?;
    class.define_method("nearly_sent?", method!(PushBuffer::is_nearly_sent, 0))?;
    class.define_method("refusal", method!(PushBuffer::refusal, 0))?;
    class.define_method("keep", method!(PushBuffer::keep, 1))?;
    class.define_method("suspend", method!(PushBuffer::suspend, 0))?;
    class.define_method("resume", method!(PushBuffer::resume, 0))?;
    class.define_method("await_sent", method!(PushBuffer::await_sent, 2))?;
    class.define_method("unsent", method!(PushBuffer::unsent, 0))?;
    class.define_method("update", method!(PushBuffer::update, 1))
}
