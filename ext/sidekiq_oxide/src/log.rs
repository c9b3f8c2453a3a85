//! `Native::LogWriter`

use magnus::{Error, Module, Object, RModule, RString, Ruby, function, method};

use crate::convert::checked;
use crate::fork::Owned;
use crate::gvl;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::LogWriter")]
struct LogWriter(Owned<oxide::features::telemetry::log::LogWriter>);

impl LogWriter {
    fn new(ruby: &Ruby, process: &Process) -> Result<Self, Error> {
        process.0.derive(ruby, |process| checked(ruby, process.log_writer())).map(Self)
    }

    /// Nil in a forked child and after an error, where Ruby writes for itself.
    fn write(ruby: &Ruby, this: &Self, line: RString) -> Result<Option<bool>, Error> {
        // SAFETY: the writer copies the bytes, and does not call Ruby.
        this.0.run(ruby, |writer| writer.write(unsafe { line.as_slice() }).ok())
    }

    /// Gives up the GVL only if a write might block.
    fn flush(ruby: &Ruby, this: &Self) -> Result<Option<bool>, Error> {
        this.0.with(ruby, |writer| match writer.try_flush() {
            Ok(false) => gvl::let_go_for_system_call(ruby, || writer.flush().ok()),
            outcome => Ok(outcome.ok()),
        })
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("LogWriter", ruby.class_object())?;
    class.define_singleton_method("new", function!(LogWriter::new, 1))?;
    class.define_method("write", method!(LogWriter::write, 1))?;
    class.define_method("flush", method!(LogWriter::flush, 0))
}
