//! `Native::Candidate`

use magnus::{Error, Module, RModule, Ruby, method};
use oxide::features::leader;

use crate::fork::Owned;
use crate::gvl;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Candidate")]
pub struct Candidate(pub Owned<leader::Candidate>);

impl Candidate {
    /// The number of the tenure while this process is the leader, or else nil.
    fn tenure(ruby: &Ruby, this: &Self) -> Result<Option<u64>, Error> {
        this.0.run(ruby, leader::Candidate::tenure)
    }

    fn await_first_round(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |candidate| gvl::let_go(ruby, |waker| candidate.await_first_round(waker)))
    }

    fn await_change(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |candidate| gvl::let_go(ruby, |waker| candidate.await_change(waker)))
    }

    fn resign(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.run(ruby, leader::Candidate::resign)
    }

    fn leave(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |candidate| gvl::let_go(ruby, |_| candidate.leave()))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Candidate", ruby.class_object())?;
    class.define_method("tenure", method!(Candidate::tenure, 0))?;
    class.define_method("await_first_round", method!(Candidate::await_first_round, 0))?;
    class.define_method("await_change", method!(Candidate::await_change, 0))?;
    class.define_method("resign", method!(Candidate::resign, 0))?;
    class.define_method("leave", method!(Candidate::leave, 0))
}
