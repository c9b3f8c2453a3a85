//! What Linux knows of a capsule's threads. Elsewhere it finds nothing.

use std::collections::BTreeMap;
use std::time::Instant;

/// Each costs two reads of `/proc`, so a large capsule is judged by some of its threads, in turn.
const MOST_READ: usize = 12;

/// Numbers of threads.
#[derive(Clone, Copy, Default)]
pub(super) struct CoreUse {
    pub on_core: f64,
    pub awaiting_core: f64,
    pub with_child: f64,
}

/// A thread's totals, in seconds.
#[derive(Clone, Copy)]
struct Totals {
    at: Instant,
    on_core: f64,
    awaiting_core: f64,
}

/// A capsule's threads, by the system's ids.
#[derive(Default)]
pub(super) struct Roster {
    threads: BTreeMap<u32, Totals>,
    last_read: u32,
}

impl Roster {
    /// The thread must be new, as its totals are taken to be zero.
    pub fn add(&mut self, id: u32) {
        self.threads.insert(id, Totals { at: Instant::now(), on_core: 0.0, awaiting_core: 0.0 });
    }

    pub fn remove(&mut self, id: u32) {
        self.threads.remove(&id);
    }

    /// What the threads have done since each was last read.
    pub fn read(&mut self) -> CoreUse {
        let in_turn = self.threads.range(self.last_read + 1..).chain(self.threads.range(..=self.last_read));
        let chosen = Vec::from_iter(in_turn.take(MOST_READ).map(|(id, before)| (*id, *before)));
        let (weight, mut usage) = (self.threads.len() as f64 / chosen.len() as f64, CoreUse::default());
        for (id, before) in chosen {
            self.last_read = id;
            let Some(now) = totals(id) else { continue };
            let seconds = (now.at - before.at).as_secs_f64().max(1e-3);
            usage.on_core += weight * ((now.on_core - before.on_core) / seconds).clamp(0.0, 1.0);
            usage.awaiting_core += weight * ((now.awaiting_core - before.awaiting_core) / seconds).clamp(0.0, 1.0);
            usage.with_child += if file(id, "children").is_some_and(|ids| !ids.is_empty()) { weight } else { 0.0 };
            self.threads.insert(id, now);
        }
        usage
    }
}

fn totals(id: u32) -> Option<Totals> {
    let text = file(id, "schedstat")?;
    let mut seconds = text.split(' ').map(|nanoseconds| Some(nanoseconds.parse::<f64>().ok()? / 1e9));
    Some(Totals { at: Instant::now(), on_core: seconds.next()??, awaiting_core: seconds.next()?? })
}

fn file(id: u32, name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/self/task/{id}/{name}")).ok()
}
