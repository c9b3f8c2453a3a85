//! Blocks without the GVL, and stays interruptible.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use magnus::{Error, Ruby};
use oxide::core::runtime::Waker;
use rb_sys::rb_unblock_function_t;

struct Call<'a, F, T> {
    work: Option<F>,
    waker: &'a Waker,
    result: Option<std::thread::Result<T>>,
}

/// Runs `work`, which must not touch Ruby. An interrupt for this thread interrupts the waker, and Ruby raises it
/// once the native method has returned.
pub fn let_go<F: FnOnce(&Waker) -> T + Send, T: Send>(ruby: &Ruby, work: F) -> Result<T, Error> {
    let_go_with(ruby, Some(unblock), work)
}

/// [`let_go`] for work that blocks in a system call. An interrupt sends the thread a signal, as for Ruby's own I/O.
pub fn let_go_for_system_call<T: Send>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    // SAFETY: this is C's `RUBY_UBF_IO`, the address -1. Ruby compares with it and never calls it, nor do we.
    let signal = unsafe { std::mem::transmute::<isize, rb_unblock_function_t>(-1) };
    let_go_with(ruby, signal, |_| work())
}

fn let_go_with<F: FnOnce(&Waker) -> T + Send, T: Send>(
    ruby: &Ruby,
    on_interrupt: rb_unblock_function_t,
    work: F,
) -> Result<T, Error> {
    let mut work = Some(work);
    loop {
        let waker = Waker::default();
        let mut call = Call { work: work.take(), waker: &waker, result: None };
        // SAFETY: both pointers outlive the call, and Ruby uses neither after it. Unlike its sibling, this variant
        // never raises, so nothing jumps over Rust's frames.
        unsafe {
            let (call, waker) = ((&raw mut call).cast(), (&raw const waker).cast_mut().cast());
            rb_sys::rb_thread_call_without_gvl2(Some(run::<F, T>), call, on_interrupt, waker);
        }
        match call.result {
            Some(result) => return Ok(result.unwrap_or_else(|panic| resume_unwind(panic))),
            // Ruby skips the work when an interrupt is already pending.
            None => ruby.thread_check_ints()?,
        }
        work = call.work;
    }
}

/// Waits without the GVL. An interrupt that raises ends the wait; after any other, it goes on.
pub fn until_answered<T: Send>(ruby: &Ruby, wait: impl Fn(&Waker) -> Option<T> + Sync) -> Result<T, Error> {
    loop {
        match let_go(ruby, &wait)? {
            Some(answer) => return Ok(answer),
            None => ruby.thread_check_ints()?,
        }
    }
}

unsafe extern "C" fn run<F: FnOnce(&Waker) -> T, T>(call: *mut c_void) -> *mut c_void {
    // SAFETY: `let_go_with` passes its own `Call`, and does not touch it until this returns.
    let call = unsafe { &mut *call.cast::<Call<F, T>>() };
    call.result = call.work.take().map(|work| catch_unwind(AssertUnwindSafe(|| work(call.waker))));
    std::ptr::null_mut()
}

unsafe extern "C" fn unblock(waker: *mut c_void) {
    // SAFETY: `let_go_with` passes its own `Waker`, which any thread may use.
    unsafe { &*waker.cast::<Waker>() }.interrupt();
}
