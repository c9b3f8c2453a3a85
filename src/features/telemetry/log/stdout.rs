//! Writes to standard output, which other processes may share.
//!
//! `O_NONBLOCK` would change it for them too. Nor does polling first make a write safe: another process can fill a
//! pipe in between, and a terminal polls as writable with any room at all.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::stdio::stdout;

/// A pipe keeps this much in one piece.
const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// Whether a write may wait for the reader.
#[derive(Clone, Copy)]
pub(super) enum Blocking {
    /// For a thread that has the GVL.
    Never,
    /// The write starts only when there is some room, and a signal ends it.
    Allowed,
}

/// Returns how many bytes were written.
pub(super) fn write(bytes: &[u8], blocking: Blocking) -> std::io::Result<usize> {
    // A file has no reader to wait for.
    let is_file = fstat(stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
    let mut written = 0;
    while written < bytes.len() {
        let rest = &bytes[written..];
        let attempt = match blocking {
            _ if is_file => rustix::io::write(stdout(), rest),
            Blocking::Never => write_without_waiting(whole_lines(rest)),
            Blocking::Allowed if is_writable(&Timespec::default()) => rustix::io::write(stdout(), whole_lines(rest)),
            Blocking::Allowed => break,
        };
        match attempt {
            Ok(count) => written += count,
            Err(Errno::AGAIN | Errno::INTR) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(written)
}

/// A closed pipe counts too, so that the write reports it.
pub(super) fn is_writable(wait: &Timespec) -> bool {
    poll(&mut [PollFd::new(&stdout(), PollFlags::OUT)], Some(wait)).is_ok_and(|ready| ready > 0)
}

/// Terminals, and pipes on older kernels, refuse the flag. So any error is left to a write that may block.
#[cfg(target_os = "linux")]
fn write_without_waiting(bytes: &[u8]) -> rustix::io::Result<usize> {
    const CURRENT_POSITION: u64 = u64::MAX;
    let (bytes, flags) = ([std::io::IoSlice::new(bytes)], rustix::io::ReadWriteFlags::NOWAIT);
    rustix::io::pwritev2(stdout(), &bytes, CURRENT_POSITION, flags).or(Err(Errno::AGAIN))
}

#[cfg(not(target_os = "linux"))]
fn write_without_waiting(_: &[u8]) -> rustix::io::Result<usize> {
    Err(Errno::AGAIN)
}

/// As much as a pipe keeps in one piece, ending at a line's end where there is one.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    let piece = &bytes[..bytes.len().min(PIPE_BUF)];
    piece.iter().rposition(|byte| *byte == b'\n').map_or(piece, |end| &piece[..=end])
}
