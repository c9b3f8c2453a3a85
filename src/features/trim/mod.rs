//! Gives malloc's free pages back to the system.
//!
//! glibc returns only what lies at the top of a heap, and gives each thread a heap of its own, up to eight for each
//! core. So a worker keeps the pages of its largest jobs for life, once for each thread that ran one.

mod packing;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::core::error::Result;
use crate::core::runtime::diagnostics::Diagnostics;
use crate::core::runtime::service::{Service, Task};
use crate::core::runtime::{Waker, clock};

/// Ruby's threads take turns under the GVL, so more arenas would spare them no waiting.
const ARENAS: i32 = 2;
/// Each arena grows to the most garbage that it has had, and in a warm fork that is much of what the worker owns.
const ARENAS_FOR_REFORK: i32 = 1;
/// Each page that is given back and needed again costs a fault.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A trim locks each arena in turn, so it may take no more than this part of the time.
const PAUSE_PER_TRIM: u32 = 500;
/// A process that has computed less than this since the last trim has freed little.
const LEAST_WORK: Duration = Duration::from_millis(5);

/// The calls of glibc's allocator, which only the binding can make.
#[derive(Clone, Copy)]
pub struct Malloc {
    /// `malloc_trim`
    pub trim: fn(),
    /// Sets `M_ARENA_MAX`.
    pub cap_arenas: fn(i32),
}

impl Malloc {
    /// Before the threads start, since each keeps the arena that it first got.
    pub fn tune(self, reforks: bool) {
        if !is_chosen("arena_max", variable) && !is_chosen("arena_test", variable) {
            (self.cap_arenas)(if reforks { ARENAS_FOR_REFORK } else { ARENAS });
        }
    }

    /// In a process that is about to fork, and has no other thread.
    pub fn pack(self) {
        (self.trim)();
        packing::pack_arenas(ARENAS.unsigned_abs() as usize);
    }
}

/// The thread that trims.
pub struct Trimmer(Service);

impl Trimmer {
    /// `None` if the user has told glibc when to trim.
    pub fn start(malloc: Malloc, diagnostics: &Arc<Diagnostics>) -> Result<Option<Self>> {
        if is_chosen("trim_threshold", variable) {
            return Ok(None);
        }
        let task = Trims { trim: malloc.trim, cpu_at_last_trim: Duration::ZERO };
        Ok(Some(Self(Service::start("trim", diagnostics, Waker::default(), task)?)))
    }

    /// Ends the thread.
    pub fn stop(&self) {
        self.0.join(Instant::now() + SHORTEST_PAUSE);
    }
}

struct Trims {
    trim: fn(),
    cpu_at_last_trim: Duration,
}

impl Task for Trims {
    fn run_once(&mut self, _: &Waker) -> Duration {
        if clock::rough_process_cpu(Instant::now()).saturating_sub(self.cpu_at_last_trim) < LEAST_WORK {
            return SHORTEST_PAUSE;
        }
        let before = clock::thread_cpu();
        (self.trim)();
        let cost = clock::thread_cpu().saturating_sub(before);
        self.cpu_at_last_trim = clock::rough_process_cpu(Instant::now());
        (cost * PAUSE_PER_TRIM).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// glibc reads each setting from `GLIBC_TUNABLES`, and from an older variable, some of which end in an underscore.
fn is_chosen(tunable: &str, variable: impl Fn(&str) -> Option<String>) -> bool {
    let (older, newer) = (format!("MALLOC_{}", tunable.to_uppercase()), format!("glibc.malloc.{tunable}="));
    variable(&older).or_else(|| variable(&format!("{older}_"))).is_some()
        || variable("GLIBC_TUNABLES").is_some_and(|all| all.split(':').any(|each| each.starts_with(&newer)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_found_under_each_of_its_names() {
        let chosen =
            |tunable, name: &str, value: &str| is_chosen(tunable, |asked| (asked == name).then(|| value.into()));
        assert!(chosen("arena_max", "MALLOC_ARENA_MAX", "4"));
        assert!(chosen("trim_threshold", "MALLOC_TRIM_THRESHOLD_", "-1"));
        assert!(chosen("arena_max", "GLIBC_TUNABLES", "glibc.malloc.check=1:glibc.malloc.arena_max=8"));
        assert!(!chosen("trim_threshold", "GLIBC_TUNABLES", "glibc.malloc.arena_max=8"));
        assert!(!chosen("trim_threshold", "MALLOC_ARENA_MAX", "4"));
    }
}
