//! Decides when the thread that has the GVL must hand it over. It reads no clock: every event brings its time.
//!
//! Ruby serves the threads that want the GVL in order of arrival, so the only thing to decide is when the owner's
//! turn ends. It ends early when the owner is computing, has had its slice and its share, and a thread that is back
//! from I/O waits.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::groups::GroupTimes;

/// A thread counts as computing once it has run this long without blocking. The Ruby between two queries is mostly
/// shorter, and interrupting it would only add switches.
const COMPUTING_AFTER: Duration = Duration::from_millis(5);
/// Ruby reports `Thread.pass` and its own preemption just as it reports a sleep, but the thread is ready again within
/// this time.
const LONGEST_PASS: Duration = Duration::from_micros(100);

/// Tells one living Ruby thread from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub usize);

/// What is known of why a thread let go of the GVL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LetGo {
    /// For a system call or a library's, however short.
    BlockingCall,
    /// To sleep, to wait for another thread, or only to pass the GVL on.
    SleepOrPass,
}

/// Counts the times that the GVL has been acquired.
pub(super) type Turn = u64;

#[derive(Clone, Copy, Default)]
enum Activity {
    /// It has the GVL, or has not been heard from yet.
    #[default]
    Running,
    Away {
        at: Instant,
        reason: LetGo,
        turn: Turn,
        had_it: Duration,
    },
    Waiting {
        since: Instant,
    },
}

#[derive(Default)]
struct Thread {
    activity: Activity,
    /// How long it has held the GVL since it last blocked, less the turn that it may be having.
    burst: Duration,
    waited: Duration,
    /// [`Policy::time_after_io`] when it was cut off while computing, until its next turn.
    cut_off_at: Option<Duration>,
    group: Option<usize>,
}

#[derive(Clone, Copy)]
struct Owner {
    id: ThreadId,
    since: Instant,
    computing_from: Instant,
    is_back_from_io: bool,
    /// How long threads that were back from I/O had the GVL while it waited. A computing thread gets one turn for a
    /// turn of each of them, so only a turn as long as all of theirs keeps its share from shrinking with their number.
    share: Duration,
}

pub(super) struct Policy {
    /// `None` where time slices are off.
    slice: Option<Duration>,
    threads: HashMap<ThreadId, Thread>,
    owner: Option<Owner>,
    turn: Turn,
    /// How long the threads that were back from I/O have held the GVL in all, before they counted as computing.
    time_after_io: Duration,
    /// The waiting threads that are back from I/O, each with the time from which it may ask for the GVL.
    claims: Vec<(ThreadId, Instant)>,
    /// The waiting threads that were cut off while computing, each with the time of that.
    preempted: Vec<(ThreadId, Instant)>,
    groups: Vec<GroupTimes>,
    /// When an owner last let go.
    freed_at: Option<Instant>,
}

impl Policy {
    pub fn new(slice: Option<Duration>) -> Self {
        Self {
            slice,
            threads: HashMap::default(),
            owner: None,
            turn: 0,
            time_after_io: Duration::ZERO,
            claims: Vec::new(),
            preempted: Vec::new(),
            groups: Vec::new(),
            freed_at: None,
        }
    }

    /// Events of any other thread are ignored: it belongs to another Ractor, which has a GVL of its own.
    pub fn watch(&mut self, id: ThreadId) {
        self.threads.entry(id).or_default();
    }

    pub fn join_group(&mut self, id: ThreadId, group: usize) {
        self.groups.resize(self.groups.len().max(group + 1), GroupTimes::default());
        self.threads.entry(id).or_default().group = Some(group);
    }

    /// With the turn and the waits that are under way.
    pub fn times_of_group(&self, group: usize, now: Instant) -> GroupTimes {
        let mut times = self.groups.get(group).copied().unwrap_or_default();
        for (id, thread) in self.threads.iter().filter(|(_, thread)| thread.group == Some(group)) {
            if let Activity::Waiting { since } = thread.activity {
                times.wanted += now - since;
            } else if let Some(owner) = self.owner.filter(|owner| owner.id == *id) {
                times.add_ownership(now - owner.since);
            }
        }
        times
    }

    /// How many of the group's threads are back from I/O, and wait for the GVL.
    pub fn line_of_group(&self, group: usize) -> usize {
        self.claims.iter().filter(|(id, _)| self.group_of(*id) == Some(group)).count()
    }

    /// The GVL's owner wakes this thread, as it does when it frees a lock. [`Self::ready`] follows.
    pub fn woken_by_owner(&mut self, id: ThreadId, now: Instant) {
        let is_by_peer = self.owner.is_some_and(|owner| self.group_of(owner.id).is_some());
        if is_by_peer
            && let Some(Thread { activity: Activity::Away { at, .. }, group: Some(group), .. }) = self.threads.get(&id)
        {
            self.groups[*group].add_wait_for_peer(now - *at);
        }
    }

    pub fn exited(&mut self, id: ThreadId) {
        self.threads.remove(&id);
        self.owner.take_if(|owner| owner.id == id);
        self.stop_waiting(id);
    }

    /// Returns how long the thread has waited for the GVL in all.
    pub fn acquired(&mut self, id: ThreadId, now: Instant) -> Option<Duration> {
        let thread = self.threads.get_mut(&id)?;
        if let Activity::Waiting { since } = thread.activity {
            thread.waited += now - since;
            if let Some(group) = thread.group {
                self.groups[group].add_turn(now - since, now - self.freed_at.unwrap_or(now));
            }
        }
        thread.activity = Activity::Running;
        let waited = thread.waited;
        let computing_from = now + COMPUTING_AFTER.saturating_sub(thread.burst);
        let is_back_from_io = self.claims.iter().any(|(claimant, _)| *claimant == id);
        let share = thread.cut_off_at.take().map_or(Duration::ZERO, |before| self.time_after_io - before);
        self.owner = Some(Owner { id, since: now, computing_from, is_back_from_io, share });
        self.turn += 1;
        self.stop_waiting(id);
        Some(waited)
    }

    /// Ruby may report this twice, or for a sleep that an interrupt then calls off.
    pub fn let_go(&mut self, id: ThreadId, reason: LetGo, now: Instant) {
        let Some(thread) = self.threads.get_mut(&id) else { return };
        let owner = self.owner.take_if(|owner| owner.id == id);
        let had_it = owner.map_or(Duration::ZERO, |owner| now - owner.since);
        if owner.is_some_and(|owner| owner.is_back_from_io) {
            self.time_after_io += had_it.min(COMPUTING_AFTER);
        }
        self.freed_at = owner.map(|_| now).or(self.freed_at);
        thread.group.inspect(|group| self.groups[*group].add_ownership(had_it));
        thread.burst += had_it;
        thread.activity = Activity::Away { at: now, reason, turn: self.turn, had_it };
        self.stop_waiting(id);
    }

    /// It let go to hand over, so the thread is not back from I/O when it is next ready. Returns the
    /// turn that it gave up.
    pub fn handed_over(&mut self, id: ThreadId) -> Option<Turn> {
        let thread = self.threads.get_mut(&id)?;
        let Activity::Away { at, turn, .. } = thread.activity else { return None };
        thread.activity = Activity::Waiting { since: at };
        thread.cut_off_at = Some(self.time_after_io);
        self.preempted.push((id, at));
        Some(turn)
    }

    /// The thread wants the GVL.
    pub fn ready(&mut self, id: ThreadId, now: Instant) {
        let Some(thread) = self.threads.get_mut(&id) else { return };
        let claims_from = match thread.activity {
            Activity::Waiting { .. } => return,
            Activity::Away { at, reason, turn, had_it } => {
                let passed = reason == LetGo::SleepOrPass && turn == self.turn && now - at < LONGEST_PASS;
                // Staying away for as long as it held the GVL keeps a thread that computes between its queries from
                // taking all the time of one that only computes.
                (!passed).then(|| now.max(at + had_it))
            }
            Activity::Running => Some(now),
        };
        thread.activity = Activity::Waiting { since: now };
        if let Some(from) = claims_from {
            thread.burst = Duration::ZERO;
            self.claims.push((id, from));
        } else if thread.burst >= COMPUTING_AFTER {
            thread.cut_off_at = Some(self.time_after_io);
            self.preempted.push((id, now));
        }
    }

    /// When the owner must hand over, if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let (slice, owner) = (self.slice?, self.owner?);
        let first_claim = self.claims.iter().map(|(_, from)| *from).min()?;
        Some(first_claim.max(owner.computing_from).max(owner.since + slice.max(owner.share)))
    }

    pub fn must_hand_over(&self, id: ThreadId, now: Instant) -> bool {
        self.owner.is_some_and(|owner| owner.id == id) && self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// From when a computing thread has the GVL or waits for it, if nothing else happens first.
    pub fn saturated_from(&self) -> Option<Instant> {
        self.preempted.first().map(|(_, since)| *since).or(self.owner.map(|owner| owner.computing_from))
    }

    pub fn turn(&self) -> Turn {
        self.turn
    }

    fn group_of(&self, id: ThreadId) -> Option<usize> {
        self.threads.get(&id)?.group
    }

    fn stop_waiting(&mut self, id: ThreadId) {
        self.claims.retain(|(waiting, _)| *waiting != id);
        self.preempted.retain(|(waiting, _)| *waiting != id);
    }
}

#[cfg(test)]
mod tests;
