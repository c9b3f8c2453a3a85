//! Writes log lines to standard output, and keeps the GVL wherever the write is sure not to block.

mod stdout;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::Timespec;
use stdout::Blocking;

use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::runtime::service::{Service, Task};

/// This many lines within one window are a flood, in which lines are batched.
const FLOOD_LINES: u32 = 64;
const WINDOW: Duration = Duration::from_millis(10);
const BATCH_DELAY: Duration = Duration::from_millis(4);
const BATCH_BYTES: usize = 64 << 10;
const WRITABLE_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// No signal ends the wait for another thread's write, so it is kept short.
const WRITER_WAIT: Duration = Duration::from_millis(100);

/// Standard output, with a thread that flushes batches.
pub struct LogWriter {
    buffer: Arc<LogBuffer>,
    waker: Waker,
    _flusher: Service,
}

struct LogBuffer {
    /// Threads that hold the GVL wait for this lock, so it is never held during a write.
    lines: Mutex<Lines>,
    /// The bytes that are being written, which come before all in `lines`. Its lock keeps writes in order.
    outgoing: Mutex<Vec<u8>>,
}

struct Lines {
    pending: Vec<u8>,
    window: Instant,
    in_window: u32,
    flood: bool,
}

impl LogWriter {
    pub(crate) fn start(diagnostics: &Arc<Diagnostics>) -> Result<Self> {
        let lines = Lines { pending: Vec::new(), window: Instant::now(), in_window: 0, flood: false };
        let buffer = Arc::new(LogBuffer { lines: Mutex::new(lines), outgoing: Mutex::default() });
        let waker = Waker::default();
        let flusher = Service::start("log", diagnostics, waker.clone(), Flusher(Arc::clone(&buffer)))?;
        Ok(Self { buffer, waker, _flusher: flusher })
    }

    /// Takes a line, and never blocks. On false, the caller goes on with [`Self::flush`].
    pub fn write(&self, line: &[u8]) -> std::io::Result<bool> {
        let (first, batched) = {
            let mut lines = self.buffer.lines.lock();
            let first = lines.pending.is_empty();
            lines.pending.extend_from_slice(line);
            (first, lines.count_line() && lines.pending.len() < BATCH_BYTES)
        };
        if batched {
            if first {
                self.waker.wake();
            }
            return Ok(true);
        }
        self.try_flush()
    }

    /// Writes what it can without blocking. True once every line so far is out.
    pub fn try_flush(&self) -> std::io::Result<bool> {
        let done = self.buffer.flush(Blocking::Never)?;
        if !done {
            // The caller may be interrupted before it has flushed the rest.
            self.waker.wake();
        }
        Ok(done)
    }

    /// Like [`Self::try_flush`], but may block until a signal comes, so the caller must not have the GVL.
    /// On false, it waits until standard output is writable and calls again.
    pub fn flush(&self) -> std::io::Result<bool> {
        self.buffer.flush(Blocking::Allowed)
    }
}

impl LogBuffer {
    fn flush(&self, blocking: Blocking) -> std::io::Result<bool> {
        let outgoing = match blocking {
            Blocking::Never => self.outgoing.try_lock(),
            Blocking::Allowed => self.outgoing.try_lock_for(WRITER_WAIT),
        };
        let Some(mut outgoing) = outgoing else { return Ok(false) };
        // New lines stay pending until the older ones are out, so that a slow reader fills the batch and slows writers.
        if !self.write_out(&mut outgoing, blocking)? {
            return Ok(false);
        }
        std::mem::swap(&mut *outgoing, &mut self.lines.lock().pending);
        self.write_out(&mut outgoing, blocking)
    }

    /// True if nothing is left of `outgoing`.
    fn write_out(&self, outgoing: &mut Vec<u8>, blocking: Blocking) -> std::io::Result<bool> {
        if outgoing.is_empty() {
            return Ok(true);
        }
        let written = stdout::write(outgoing, blocking).inspect_err(|_| {
            // As on stock, lines that cannot be written are gone, and the next writer gets the error.
            outgoing.clear();
            self.lines.lock().discard();
        })?;
        outgoing.drain(..written);
        outgoing.shrink_to(BATCH_BYTES * 2);
        Ok(outgoing.is_empty())
    }
}

impl Lines {
    /// Whether this line is part of a flood.
    fn count_line(&mut self) -> bool {
        let elapsed = self.window.elapsed();
        if elapsed >= WINDOW {
            self.flood = self.in_window >= FLOOD_LINES && elapsed < WINDOW * 2;
            (self.window, self.in_window) = (self.window + elapsed, 0);
        }
        self.in_window += 1;
        self.flood |= self.in_window >= FLOOD_LINES;
        self.flood
    }

    fn discard(&mut self) {
        (self.pending, self.in_window, self.flood) = (Vec::new(), 0, false);
    }
}

struct Flusher(Arc<LogBuffer>);

impl Task for Flusher {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        waker.pause(BATCH_DELAY);
        if self.0.flush(Blocking::Allowed).unwrap_or(true) {
            return Duration::from_secs(3600);
        }
        stdout::is_writable(&WRITABLE_WAIT);
        Duration::ZERO
    }
}
