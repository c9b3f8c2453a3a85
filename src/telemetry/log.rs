//! Writes log lines to standard output without giving up the GVL, by writing only what will not block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::stdio::stdout;

use crate::runtime::diagnostics::Diagnostics;
use crate::runtime::service::{Service, Task};
use crate::{Result, Waker};

/// This many lines within one window are a flood, in which lines are batched.
const FLOOD_LINES: u32 = 64;
const WINDOW: Duration = Duration::from_millis(10);
const BATCH_DELAY: Duration = Duration::from_millis(4);
const BATCH_BYTES: usize = 64 << 10;
/// A pipe that polls as writable takes this much at once, and keeps it in one piece.
const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
const WRITABLE_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

struct Lines {
    pending: Vec<u8>,
    window: Instant,
    in_window: u32,
    flood: bool,
}

/// Standard output, with a thread that flushes batches.
pub struct LogWriter {
    lines: Arc<Mutex<Lines>>,
    waker: Waker,
    _flusher: Service,
}

impl LogWriter {
    pub(crate) fn start(diagnostics: &Arc<Diagnostics>) -> Result<Self> {
        let lines =
            Arc::new(Mutex::new(Lines { pending: Vec::new(), window: Instant::now(), in_window: 0, flood: false }));
        let waker = Waker::default();
        let flusher = Service::start("log", diagnostics, waker.clone(), Flusher(Arc::clone(&lines)))?;
        Ok(Self { lines, waker, _flusher: flusher })
    }

    /// Takes a line. On false, the caller waits until standard output is writable and calls [`Self::flush`].
    pub fn write(&self, line: &[u8]) -> std::io::Result<bool> {
        let mut lines = self.lines.lock();
        let first = lines.pending.is_empty();
        lines.pending.extend_from_slice(line);
        let done = (lines.count_line() && lines.pending.len() < BATCH_BYTES) || lines.flush()?;
        if first && !lines.pending.is_empty() {
            self.waker.wake();
        }
        Ok(done)
    }

    /// Writes what it can without blocking. True once every line is out.
    pub fn flush(&self) -> std::io::Result<bool> {
        self.lines.lock().flush()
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

    fn flush(&mut self) -> std::io::Result<bool> {
        let is_file = || fstat(stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        let whole = self.pending.len() <= PIPE_BUF || is_file();
        let mut written = 0;
        while written < self.pending.len() && is_writable(&Timespec::default()) {
            let rest = &self.pending[written..];
            let piece = if whole { rest } else { whole_lines(rest) };
            match rustix::io::write(stdout(), piece) {
                Ok(count) => written += count,
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => {
                    // As on stock, lines that cannot be written are gone, and the next writer gets the error.
                    (self.pending, self.in_window, self.flood) = (Vec::new(), 0, false);
                    return Err(error.into());
                }
            }
        }
        self.pending.drain(..written);
        self.pending.shrink_to(BATCH_BYTES * 2);
        Ok(self.pending.is_empty())
    }
}

/// As much as a pipe takes at once, ending at a line's end where there is one.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    let piece = &bytes[..bytes.len().min(PIPE_BUF)];
    piece.iter().rposition(|byte| *byte == b'\n').map_or(piece, |end| &piece[..=end])
}

/// A closed pipe counts too, so that the write reports it.
fn is_writable(wait: &Timespec) -> bool {
    poll(&mut [PollFd::new(&stdout(), PollFlags::OUT)], Some(wait)).is_ok_and(|ready| ready > 0)
}

struct Flusher(Arc<Mutex<Lines>>);

impl Task for Flusher {
    fn run_once(&mut self, waker: &Waker) -> Duration {
        waker.pause(BATCH_DELAY);
        if self.0.lock().flush().unwrap_or(true) {
            return Duration::from_secs(3600);
        }
        is_writable(&WRITABLE_WAIT);
        Duration::ZERO
    }
}
