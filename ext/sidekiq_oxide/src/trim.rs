//! `Native::Trimmer`

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use oxide::features::trim::{self, Malloc};

use crate::convert::checked;
use crate::fork::Owned;
use crate::gvl;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Trimmer")]
struct Trimmer(Owned<trim::Trimmer>);

impl Trimmer {
    fn tune(reforks: bool) {
        glibc_malloc().into_iter().for_each(|malloc| malloc.tune(reforks));
    }

    fn pack() {
        glibc_malloc().into_iter().for_each(Malloc::pack);
    }

    /// Nil where there is nothing for it to do.
    fn start(ruby: &Ruby, process: &Process) -> Result<Option<Self>, Error> {
        let Some(malloc) = glibc_malloc() else { return Ok(None) };
        let start = |process: &oxide::Process| trim::Trimmer::start(malloc, &process.readings.diagnostics);
        Ok(process.0.with(ruby, |process| checked(ruby, start(process)))?.map(Owned::new).map(Self))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.with(ruby, |trimmer| gvl::let_go(ruby, |_| trimmer.stop()))
    }
}

/// `None` if another allocator, such as jemalloc, is preloaded or linked into Ruby.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn glibc_malloc() -> Option<Malloc> {
    let library_of = |symbol: &std::ffi::CStr| {
        // SAFETY: zeroes are a valid `Dl_info`. The calls only look the symbol up, and fail on a null address.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()), &raw mut found);
            found.dli_fbase
        }
    };
    (library_of(c"malloc") == library_of(c"gnu_get_libc_version")).then_some(Malloc {
        // SAFETY: any thread may call this at any time, as glibc takes its own locks.
        trim: || _ = unsafe { libc::malloc_trim(0) },
        // SAFETY: as above.
        cap_arenas: |count| _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, count) },
    })
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn glibc_malloc() -> Option<Malloc> {
    None
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Trimmer", ruby.class_object())?;
    class.define_singleton_method("tune", function!(Trimmer::tune, 1))?;
    class.define_singleton_method("pack", function!(Trimmer::pack, 0))?;
    class.define_singleton_method("start", function!(Trimmer::start, 1))?;
    class.define_method("stop", method!(Trimmer::stop, 0))
}
