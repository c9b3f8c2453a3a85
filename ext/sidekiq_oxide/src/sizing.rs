//! `Native::Sizing`. Ruby 3.2 has no such class, as it has no GVL hooks here.

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::features::sizing::{self, Shortages};

use crate::convert::{checked, from_json};
use crate::fetcher::Fetcher;
use crate::fork::Owned;
use crate::{gvl, gvl_hooks};

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Sizing")]
struct Sizing(Owned<sizing::Sizing>);

impl Sizing {
    /// Nil unless the GVL is being followed.
    fn start(ruby: &Ruby, fetcher: &Fetcher, settings: String) -> Result<Option<Self>, Error> {
        let (settings, Some(gvl)) = (from_json(ruby, &settings)?, gvl_hooks::running()) else { return Ok(None) };
        fetcher.0.derive(ruby, |worker| checked(ruby, worker.start_sizing(&settings, gvl))).map(Self).map(Some)
    }

    /// The calling thread serves this capsule.
    fn enlist(ruby: &Ruby, this: &Self, capsule: usize, native_id: Option<u32>) -> Result<(), Error> {
        this.0.run(ruby, |sizing| sizing.enlist(capsule, gvl_hooks::current_thread(), native_id))
    }

    fn discharge(ruby: &Ruby, this: &Self, capsule: usize, native_id: u32) -> Result<(), Error> {
        this.0.run(ruby, |sizing| sizing.discharge(capsule, native_id))
    }

    fn threads_needed(
        ruby: &Ruby,
        this: &Self,
        capsule: usize,
        awaiting_pool: usize,
        pool_is_full: bool,
        most_threads: Option<usize>,
    ) -> Result<usize, Error> {
        this.0
            .run(ruby, |sizing| sizing.threads_needed(capsule, Shortages { awaiting_pool, pool_is_full, most_threads }))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |sizing| gvl::let_go(ruby, |_| sizing.stop()))
    }
}

/// A capsule's size, and what bounds it.
fn size(ruby: &Ruby, fetcher: &Fetcher, position: usize) -> Result<(usize, Option<&'static str>), Error> {
    fetcher.0.run(ruby, |worker| worker.fetcher().size(position))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Sizing", ruby.class_object())?;
    class.define_singleton_method("start", function!(Sizing::start, 2))?;
    class.define_singleton_method("size", function!(size, 2))?;
    class.define_method("enlist", method!(Sizing::enlist, 2))?;
    class.define_method("discharge", method!(Sizing::discharge, 2))?;
    class.define_method("threads_needed", method!(Sizing::threads_needed, 4))?;
    class.define_method("stop", method!(Sizing::stop, 0))
}
