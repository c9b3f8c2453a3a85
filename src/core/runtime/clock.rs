//! Clocks, and Sidekiq's timestamps.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

/// Rounded up, since to Redis a life of zero is none.
pub fn milliseconds(seconds: f64) -> u64 {
    ((seconds.min(f64::from(u32::MAX)) * 1e6) as u64).div_ceil(1000)
}

/// A duration that arrives as a number of seconds.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

/// Sidekiq 7 writes seconds and Sidekiq 8 milliseconds; size tells them apart until the year 2286.
const FIRST_MILLISECOND_STAMP: f64 = 10_000_000_000.0;

/// Seconds since the epoch.
pub(crate) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// CPU time that the calling thread has used.
pub(crate) fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// [`thread_cpu`] at `now`, too high by less than 0.2 ms. It takes a thread to have been busy that soon after the
/// last reading, which spares a flood of short jobs two system calls each.
pub(crate) fn rough_thread_cpu(now: Instant) -> Duration {
    thread_local!(static LAST: CpuReading = const { Cell::new(None) });
    LAST.with(|last| rough_cpu(last, now, thread_cpu))
}

/// The same for the whole process.
pub(crate) fn rough_process_cpu(now: Instant) -> Duration {
    thread_local!(static LAST: CpuReading = const { Cell::new(None) });
    LAST.with(|last| rough_cpu(last, now, || clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()))
}

type CpuReading = Cell<Option<(Instant, Duration)>>;

fn rough_cpu(last: &CpuReading, now: Instant, read: impl FnOnce() -> Duration) -> Duration {
    const TRUSTED: Duration = Duration::from_micros(200);
    let recent = last.get().filter(|(at, _)| now - *at < TRUSTED);
    let (at, cpu) = recent.unwrap_or_else(|| (now, read()));
    last.set(Some((at, cpu)));
    cpu + (now - at)
}

/// A job's timestamp as seconds since the epoch, or `None` if it cannot be a time.
pub(crate) fn seconds(stamp: f64) -> Option<f64> {
    let seconds = if stamp < FIRST_MILLISECOND_STAMP { stamp } else { stamp / 1000.0 };
    (seconds > 0.0 && seconds < FIRST_MILLISECOND_STAMP).then_some(seconds)
}

/// Between half and all of `duration`, so that a fleet does not act in step.
pub(crate) fn jittered(duration: Duration) -> Duration {
    duration.mul_f64(rand::random_range(0.5..=1.0))
}

/// The jittered pause after `failures` failures in a row.
pub(crate) fn backoff(failures: u32, longest: Duration) -> Duration {
    jittered((Duration::from_millis(10) * (1 << failures.min(16))).min(longest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_are_read_by_size() {
        assert_eq!(seconds(1_700_000_000.5), Some(1_700_000_000.5));
        assert_eq!(seconds(1_700_000_000_500.0), Some(1_700_000_000.5));
        for unreadable in [0.0, -1.0, f64::NAN, f64::INFINITY, 1.7e15] {
            assert_eq!(seconds(unreadable), None);
        }
    }
}
