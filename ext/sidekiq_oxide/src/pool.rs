//! `Native::Pool`: connections for calls from Ruby's threads. Each such call takes it as its first argument.

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::core::runtime::Waker;

use crate::convert::{checked, from_json};
use crate::fork::Owned;
use crate::gvl;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Pool")]
pub struct Pool(Owned<oxide::core::store::Pool>);

impl Pool {
    fn new(ruby: &Ruby, process: &Process, settings: String) -> Result<Self, Error> {
        process.0.derive(ruby, |process| Ok(process.pool(from_json(ruby, &settings)?))).map(Self)
    }

    fn update(ruby: &Ruby, this: &Self, settings: String) -> Result<(), Error> {
        let settings = from_json(ruby, &settings)?;
        this.0.run(ruby, |pool| pool.update(settings))
    }

    pub fn call<R: Default + Send>(
        &self,
        ruby: &Ruby,
        call: impl FnOnce(&oxide::core::store::Pool, &Waker) -> oxide::core::error::Result<R> + Send,
    ) -> Result<R, Error> {
        self.0.with(ruby, |pool| checked(ruby, gvl::let_go(ruby, |waker| call(pool, waker))?))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Pool", ruby.class_object())?;
    class.define_singleton_method("new", function!(Pool::new, 2))?;
    class.define_method("update", method!(Pool::update, 1))
}
