//! `Native::LogWriter`

use magnus::value::ReprValue;
use magnus::{Error, Exception, Module, Object, RModule, RString, Ruby, Value, function, method};

use crate::convert::checked;
use crate::fork::Owned;
use crate::process::Process;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::LogWriter")]
struct LogWriter(Owned<oxide::LogWriter>);

impl LogWriter {
    fn new(ruby: &Ruby, process: &Process) -> Result<Self, Error> {
        process.0.derive(ruby, |process| checked(ruby, process.log_writer())).map(Self)
    }

    /// Nil in a forked child.
    fn write(ruby: &Ruby, this: &Self, line: RString) -> Result<Option<bool>, Error> {
        // SAFETY: the writer copies the bytes, and does not call Ruby.
        this.0.with(ruby, |writer| with_errno(ruby, writer.write(unsafe { line.as_slice() })))
    }

    fn flush(ruby: &Ruby, this: &Self) -> Result<Option<bool>, Error> {
        this.0.with(ruby, |writer| with_errno(ruby, writer.flush()))
    }
}

/// Raises the `Errno` that Ruby's own write would.
fn with_errno(ruby: &Ruby, result: std::io::Result<bool>) -> Result<Option<bool>, Error> {
    result.map(Some).or_else(|error| {
        let arguments = (None::<Value>, error.raw_os_error());
        Err(ruby.exception_system_call_error().funcall::<_, _, Exception>("new", arguments)?.into())
    })
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("LogWriter", ruby.class_object())?;
    class.define_singleton_method("new", function!(LogWriter::new, 1))?;
    class.define_method("write", method!(LogWriter::write, 1))?;
    class.define_method("flush", method!(LogWriter::flush, 0))
}
