//! How one capsule shares its queues with the other processes that serve them. It does no I/O.
//!
//! Nothing here knows the peers. It infers them from fetches that found the announced job gone.

use std::time::{Duration, Instant};

use crate::core::runtime::clock;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(2);
/// A group has two listeners, so one that loses a race knows that the other is at work, and backs off this long at once.
/// The rest of the group read no queue meanwhile, so `idle_backoff` cannot raise it.
const LISTENER_BACKOFF: Duration = Duration::from_millis(40);
const LOST_RACES_UNTIL_JOINING: u32 = 3;
/// A third of an entry's life in `standby.lua`.
const MEMBERSHIP_REFRESH: Duration = Duration::from_secs(1);
const MOST_WOKEN: usize = 100;
/// Long enough for an idle peer to fetch, and for a job that computes to be seen to saturate the GVL.
const SHARING_PAUSE: Duration = Duration::from_millis(7);
/// The longest that jobs of later queues wait for those that have yet to be sorted into wait lists.
const SORTING_PAUSE: Duration = Duration::from_millis(5);
/// After a pause in which no peer took a job, the capsule keeps bursts to itself for this long.
const ALONE_FOR: Duration = Duration::from_secs(10);
/// With a saturated GVL, each job that a capsule already has delays its claim to the next by this much.
const DELAY_PER_JOB: Duration = Duration::from_millis(4);
/// Further jobs add no delay: most of them may only be waiting for I/O.
const MOST_JOBS_DELAYING: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum GroupRole {
    /// Listens, and is in no group. A process without competition stays so, at no cost.
    Alone,
    Listener,
    Standby,
    /// Was on standby. It fetches once, and then takes its waker's place or passes the turn on.
    Woken,
}

/// What a capsule must tell its group in `standby.rs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum GroupStep {
    Join,
    Leave { wake: usize },
}

/// What a fetch may take.
#[derive(Debug, PartialEq)]
pub(super) struct Allowance {
    pub jobs: usize,
    /// Leave half of each queue to the peers.
    pub half: bool,
}

/// What a fetch found.
pub(super) struct Finding {
    pub taken: usize,
    pub left: usize,
    /// It left half of a queue, and so came short.
    pub shared: bool,
}

pub(super) struct Peers {
    /// No fetch before this.
    pub resume_at: Instant,
    backoff: Duration,
    longest_backoff: Duration,
    lost_races: u32,
    role: GroupRole,
    refresh_at: Instant,
    /// Since when the queues have had work without a break.
    work_since: Option<Instant>,
    /// How many jobs the last fetch left in the queues, and whether it did so for the peers.
    left: usize,
    shared: bool,
    alone_until: Instant,
}

impl Peers {
    pub fn new(longest_backoff: Duration, now: Instant) -> Self {
        Self {
            resume_at: now,
            backoff: Duration::ZERO,
            longest_backoff,
            lost_races: 0,
            role: GroupRole::Alone,
            refresh_at: now,
            work_since: None,
            left: 0,
            shared: false,
            alone_until: now,
        }
    }

    pub fn is_standing_by(&self) -> bool {
        self.role == GroupRole::Standby
    }

    /// How much of a burst to take now, given how many jobs the capsule has.
    ///
    /// Jobs that compute take turns at one GVL, so a burst of them that lands in one process leaves other cores idle.
    /// What a job will do shows only once it runs. So a capsule first takes half, and pauses. If its GVL is saturated
    /// after that, the process with the fewest jobs is the first to claim each further one.
    pub fn allowance(&mut self, in_hand: usize, saturated: bool, now: Instant) -> Allowance {
        let is_new = self.work_since.is_none();
        let since = *self.work_since.get_or_insert(now);
        if now < self.alone_until {
            return Allowance { jobs: usize::MAX, half: false };
        } else if !saturated {
            return Allowance { jobs: usize::MAX, half: is_new };
        }
        let in_hand = in_hand.min(MOST_JOBS_DELAYING);
        let jobs = ((now - since).div_duration_f64(DELAY_PER_JOB) as usize).saturating_add(1).saturating_sub(in_hand);
        if jobs == 0 {
            self.resume_at = since + DELAY_PER_JOB * in_hand as u32;
        }
        Allowance { jobs, half: false }
    }

    /// Jobs that compute take turns at the GVL, so they end no later for the pause in which a burst is shared. So the
    /// next burst is shared even if no peer took from this one, as happens when the peer had its half first.
    pub fn note_saturation(&mut self, now: Instant) {
        self.alone_until = now;
    }

    pub fn note_fetch(&mut self, Finding { taken, left, shared }: Finding, now: Instant) {
        let lost = taken == 0 && left == 0;
        if lost {
            self.alone_until = now;
        } else if self.shared && taken + left >= self.left {
            self.alone_until = now + ALONE_FOR;
        }
        (self.left, self.shared) = (left, shared);
        self.work_since = self.work_since.filter(|_| left > 0);
        self.lost_races = if lost { self.lost_races.saturating_add(1) } else { 0 };

        // Whoever won the race fetches again at once, and can serve a trickle of jobs alone. So a loser pauses.
        self.backoff = match self.role {
            _ if !lost => Duration::ZERO,
            GroupRole::Alone => (self.backoff * 2).max(SHORTEST_BACKOFF).min(self.longest_backoff),
            _ => self.longest_backoff.min(LISTENER_BACKOFF),
        };
        self.resume_at = now + if shared { SHARING_PAUSE } else { clock::jittered(self.backoff) };
        if self.role == GroupRole::Woken {
            (self.role, self.refresh_at) = (GroupRole::Listener, now);
        }
    }

    /// The last fetch came short, but lost no race: its jobs have gone to the sorter.
    pub fn await_sorter(&mut self, now: Instant) {
        (self.lost_races, self.backoff, self.shared) = (0, Duration::ZERO, false);
        self.resume_at = now + SORTING_PAUSE;
    }

    /// `is_available` says whether the capsule would start a new job at once.
    pub fn group_step(&self, is_available: bool, concurrency: usize, now: Instant) -> Option<GroupStep> {
        match self.role {
            GroupRole::Alone => {
                (is_available && self.lost_races >= LOST_RACES_UNTIL_JOINING).then_some(GroupStep::Join)
            }
            GroupRole::Standby if !is_available => Some(GroupStep::Leave { wake: 0 }),
            _ if !is_available || self.left > 0 => {
                Some(GroupStep::Leave { wake: self.left.div_ceil(concurrency.max(1)).clamp(1, MOST_WOKEN) })
            }
            _ => (now >= self.refresh_at).then_some(GroupStep::Join),
        }
    }

    pub fn next_refresh(&self) -> Option<Instant> {
        (self.role != GroupRole::Alone).then_some(self.refresh_at)
    }

    /// The group's answer: whether the capsule listens, or `None` once it has left.
    pub fn note_place(&mut self, listens: Option<bool>, now: Instant) {
        self.role =
            listens.map_or(GroupRole::Alone, |listens| if listens { GroupRole::Listener } else { GroupRole::Standby });
        self.refresh_at = now + MEMBERSHIP_REFRESH;
        self.lost_races = 0;
    }

    pub fn note_woken(&mut self) {
        if self.role == GroupRole::Standby {
            (self.role, self.backoff) = (GroupRole::Woken, Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);
    const LOST: Finding = Finding { taken: 0, left: 0, shared: false };

    fn peers(now: Instant) -> Peers {
        Peers::new(MS * 40, now)
    }

    #[test]
    fn only_a_capsule_that_keeps_losing_races_joins_the_group() {
        let (now, mut peers) = (Instant::now(), peers(Instant::now()));
        [LOST, LOST, Finding { taken: 1, ..LOST }, LOST, LOST]
            .into_iter()
            .for_each(|found| peers.note_fetch(found, now));
        assert_eq!(peers.group_step(true, 10, now), None);
        peers.note_fetch(LOST, now);
        assert_eq!([true, false].map(|available| peers.group_step(available, 10, now)), [Some(GroupStep::Join), None]);
    }

    #[test]
    fn a_listener_hands_over_when_it_is_busy_and_wakes_enough_others_for_a_backlog() {
        let (now, mut peers) = (Instant::now(), peers(Instant::now()));
        peers.note_place(Some(true), now);
        assert_eq!(peers.group_step(true, 10, now), None);
        assert_eq!(peers.group_step(true, 10, now + MEMBERSHIP_REFRESH), Some(GroupStep::Join));
        assert_eq!(peers.group_step(false, 10, now), Some(GroupStep::Leave { wake: 1 }));
        peers.note_fetch(Finding { taken: 5, left: 25, shared: false }, now);
        assert_eq!(peers.group_step(true, 10, now), Some(GroupStep::Leave { wake: 3 }));
    }

    #[test]
    fn a_woken_capsule_fetches_before_it_takes_its_place() {
        let (now, mut peers) = (Instant::now(), peers(Instant::now()));
        peers.note_place(Some(false), now);
        peers.note_woken();
        assert_eq!((peers.is_standing_by(), peers.group_step(true, 10, now)), (false, None));
        peers.note_fetch(LOST, now);
        assert_eq!(peers.group_step(true, 10, now), Some(GroupStep::Join));
    }

    #[test]
    fn a_burst_is_halved_and_a_saturated_capsule_then_claims_later_the_more_it_has() {
        let now = Instant::now();
        let mut peers = peers(now);
        assert!(peers.allowance(0, false, now).half);
        peers.note_fetch(Finding { taken: 4, left: 4, shared: true }, now);
        assert_eq!(peers.resume_at, now + SHARING_PAUSE);
        assert_eq!(peers.allowance(4, false, now + SHARING_PAUSE), Allowance { jobs: usize::MAX, half: false });

        assert_eq!(peers.allowance(4, true, now + SHARING_PAUSE).jobs, 0);
        assert_eq!(peers.resume_at, now + DELAY_PER_JOB * 4);
        assert_eq!(peers.allowance(2, true, now + DELAY_PER_JOB * 2).jobs, 1);
        assert!(peers.allowance(9, true, now + Duration::from_secs(1)).jobs > 100);
        assert_eq!(peers.allowance(200, true, now + MS * 20).jobs, 1);
    }

    #[test]
    fn a_burst_is_shared_again_once_jobs_have_saturated_the_gvl() {
        let now = Instant::now();
        let mut peers = Peers::new(MS * 40, now);
        peers.note_fetch(Finding { taken: 2, left: 2, shared: true }, now);
        peers.note_fetch(Finding { taken: 2, left: 0, shared: false }, now);
        assert!(peers.alone_until > now);
        peers.note_saturation(now);
        assert!(peers.allowance(0, false, now).half);
    }

    #[test]
    fn a_listener_backs_off_briefly_whatever_the_setting() {
        let now = Instant::now();
        let mut peers = Peers::new(Duration::from_secs(1), now);
        peers.note_place(Some(true), now);
        (0..20).for_each(|_| peers.note_fetch(LOST, now));
        assert!(peers.resume_at <= now + MS * 40);
    }

    #[test]
    fn a_capsule_whose_half_nobody_took_stops_sharing_until_a_peer_shows() {
        let now = Instant::now();
        let mut peers = peers(now);
        peers.note_fetch(Finding { taken: 4, left: 4, shared: true }, now);
        peers.note_fetch(Finding { taken: 4, ..LOST }, now);
        assert_eq!(peers.allowance(8, true, now), Allowance { jobs: usize::MAX, half: false });
        peers.note_fetch(LOST, now);
        assert!(peers.allowance(0, false, now).half);
    }
}
