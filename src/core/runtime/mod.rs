//! What every thread of the core is built from: its supervision, its sleep, its clocks and its diagnostics.

pub(crate) mod clock;
pub(crate) mod diagnostics;
pub(crate) mod readable;
pub(crate) mod reminder;
pub(crate) mod service;
pub(crate) mod waker;
