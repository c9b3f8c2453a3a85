//! Keeps a job on its last attempt apart from the other struck jobs. It never waits for I/O.
//!
//! A crash strikes every job that was running, so a pill's neighbours collect strikes with it. The pill has a strike
//! for each crash that they shared. So a last attempt that runs beside no other struck job is not beside that pill, and
//! only the pill gets the strike that buries. A waiting job takes no thread, so jobs without a strike go on starting.
//!
//! The processes of one container can all be killed for one's job, so the rules apply across such [`Neighbours`].
//!
//! The limit: a second pill has no strike before its first crash, so it can run beside a last attempt and bury it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::core::working_set::Ticket;

/// Past this, the process fetches no more until some have started. A waiting job costs its ticket only.
const MOST_WAITING: usize = 10_000;
/// Nothing announces the end of a neighbour's job.
const NEIGHBOUR_POLL: Duration = Duration::from_millis(100);

/// How many struck jobs are running. A job that is only being buried does not run, so it is not counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct StruckJobs {
    pub last_attempts: usize,
    pub others: usize,
}

/// The other processes that one job's crash can kill along with this one.
pub(crate) trait Neighbours: Sync {
    fn announce(&self, own: StruckJobs);

    /// Each count is above zero if any of them has announced such a job.
    fn running(&self) -> StruckJobs;
}

#[derive(Clone, Copy)]
struct Waiting {
    ticket: Ticket,
    capsule: usize,
    since: Instant,
}

pub(crate) struct Quarantine {
    max_recoveries: u32,
    /// Two last attempts never run side by side. For any other struck job, the wait ends after this long, so that a job
    /// which never ends stops no other. A job that still cannot start gets as long again before it goes back.
    longest_wait: Duration,
    running: StruckJobs,
    neighbours: Option<&'static dyn Neighbours>,
    waiting: VecDeque<Waiting>,
}

impl Quarantine {
    pub fn new(max_recoveries: u32, longest_wait: Duration, neighbours: Option<&'static dyn Neighbours>) -> Self {
        let running = StruckJobs::default();
        Self { max_recoveries, longest_wait, running, neighbours, waiting: VecDeque::new() }
    }

    /// True if the job starts now. Otherwise it waits here.
    pub fn admit(&mut self, ticket: Ticket, capsule: usize, now: Instant) -> bool {
        let job = Waiting { ticket, capsule, since: now };
        let starts = self.try_start(&job, now);
        if !starts {
            self.waiting.push_back(job);
        }
        starts
    }

    pub fn has_ready(&self, capsule: usize, now: Instant) -> bool {
        self.first_ready(capsule, now).is_some()
    }

    /// Starts the capsule's job that has waited longest, among those that may start.
    pub fn take_ready(&mut self, capsule: usize, now: Instant) -> Option<Ticket> {
        let position = self.first_ready(capsule, now)?;
        let job = self.waiting[position];
        self.try_start(&job, now).then(|| self.waiting.remove(position))?.map(|job| job.ticket)
    }

    pub fn note_end(&mut self, ticket: Ticket) {
        self.count(ticket, |running| running - 1);
    }

    /// Gives up the jobs that are unwanted, and those that have waited so long that another process should have a try.
    pub fn evict(&mut self, unwanted: impl Fn(&Ticket) -> bool, now: Instant) -> Vec<Ticket> {
        let longest_stay = self.longest_wait * 2;
        let leaves = |job: &Waiting| unwanted(&job.ticket) || now - job.since >= longest_stay;
        let (evicted, kept): (VecDeque<_>, _) = self.waiting.drain(..).partition(leaves);
        self.waiting = kept;
        evicted.iter().map(|job| job.ticket).collect()
    }

    /// When time alone next lets a job start or leave.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let changes = self.waiting.iter().flat_map(|job| [1, 2].map(|waits| job.since + self.longest_wait * waits));
        let poll = (self.neighbours.is_some() && !self.waiting.is_empty()).then(|| now + NEIGHBOUR_POLL);
        changes.chain(poll).filter(|at| *at > now).min()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING
    }

    fn first_ready(&self, capsule: usize, now: Instant) -> Option<usize> {
        if self.waiting.is_empty() {
            return None;
        }
        let running = self.with_neighbours(self.running);
        self.waiting.iter().position(|job| job.capsule == capsule && self.may_start(job, running, now))
    }

    /// The start is announced before the look at the neighbours, so that of two at once, at least one sees the other.
    fn try_start(&mut self, job: &Waiting, now: Instant) -> bool {
        let before = self.running;
        if !self.count(job.ticket, |running| running + 1) {
            return true;
        }
        let starts = self.may_start(job, self.with_neighbours(before), now);
        if !starts {
            self.note_end(job.ticket);
        }
        starts
    }

    fn may_start(&self, job: &Waiting, running: StruckJobs, now: Instant) -> bool {
        let waited_enough = now - job.since >= self.longest_wait;
        if job.ticket.strikes < self.max_recoveries {
            running.last_attempts == 0 || waited_enough
        } else {
            running.last_attempts == 0 && (running.others == 0 || waited_enough)
        }
    }

    fn with_neighbours(&self, own: StruckJobs) -> StruckJobs {
        let theirs = self.neighbours.map(Neighbours::running).unwrap_or_default();
        StruckJobs { last_attempts: own.last_attempts + theirs.last_attempts, others: own.others + theirs.others }
    }

    /// False for a job that is not counted.
    fn count(&mut self, ticket: Ticket, change: impl FnOnce(usize) -> usize) -> bool {
        let running = match ticket.strikes {
            strikes if strikes == 0 || strikes > self.max_recoveries => return false,
            strikes if strikes < self.max_recoveries => &mut self.running.others,
            _ => &mut self.running.last_attempts,
        };
        *running = change(*running);
        self.neighbours.inspect(|neighbours| neighbours.announce(self.running));
        true
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    const WAIT: Duration = Duration::from_secs(30);

    fn job(token: u64, strikes: u32) -> Ticket {
        Ticket { token, strikes, queue: 0 }
    }

    #[test]
    fn last_attempts_take_turns_while_fresh_jobs_and_burials_go_on() {
        let (mut quarantine, now) = (Quarantine::new(3, WAIT, None), Instant::now());
        let admitted = [job(1, 3), job(2, 3), job(3, 3), job(4, 0), job(5, 4)].map(|job| quarantine.admit(job, 0, now));
        assert_eq!(admitted, [true, false, false, true, true]);
        assert_eq!(quarantine.take_ready(0, now + WAIT), None);

        quarantine.note_end(job(1, 3));
        assert_eq!(quarantine.take_ready(1, now), None);
        assert_eq!([quarantine.take_ready(0, now), quarantine.take_ready(0, now)], [Some(job(2, 3)), None]);
    }

    #[test]
    fn a_last_attempt_and_another_struck_job_wait_for_each_other_only_so_long() {
        for (first, second) in [(job(1, 3), job(2, 1)), (job(1, 1), job(2, 3))] {
            let (mut quarantine, now) = (Quarantine::new(3, WAIT, None), Instant::now());
            assert_eq!([first, second].map(|job| quarantine.admit(job, 0, now)), [true, false]);
            assert_eq!(quarantine.next_change(now), Some(now + WAIT));
            assert_eq!(quarantine.take_ready(0, now + WAIT / 2), None);
            assert_eq!(quarantine.take_ready(0, now + WAIT), Some(second));
        }
    }

    #[test]
    fn a_last_attempt_waits_for_a_neighbours_and_announces_only_what_runs() {
        #[derive(Default)]
        struct Sibling {
            runs: Mutex<StruckJobs>,
            heard: Mutex<StruckJobs>,
        }
        impl Neighbours for Sibling {
            fn announce(&self, own: StruckJobs) {
                *self.heard.lock() = own;
            }

            fn running(&self) -> StruckJobs {
                *self.runs.lock()
            }
        }
        let (sibling, now): (&Sibling, _) = (Box::leak(Box::default()), Instant::now());
        let mut quarantine = Quarantine::new(3, WAIT, Some(sibling));
        sibling.runs.lock().last_attempts = 1;
        assert_eq!([job(1, 3), job(2, 1), job(3, 0)].map(|job| quarantine.admit(job, 0, now)), [false, false, true]);
        assert_eq!((quarantine.take_ready(0, now), sibling.heard.lock().last_attempts), (None, 0));
        assert_eq!(quarantine.next_change(now), Some(now + NEIGHBOUR_POLL));

        sibling.runs.lock().last_attempts = 0;
        assert_eq!(quarantine.take_ready(0, now), Some(job(1, 3)));
        assert_eq!(sibling.heard.lock().last_attempts, 1);
    }

    #[test]
    fn a_job_that_cannot_start_here_is_offered_to_the_fleet() {
        let (mut quarantine, now) = (Quarantine::new(1, WAIT, None), Instant::now());
        assert_eq!([job(1, 1), job(2, 1)].map(|job| quarantine.admit(job, 0, now)), [true, false]);
        assert_eq!(quarantine.evict(|_| false, now + WAIT), []);
        assert_eq!(quarantine.evict(|_| false, now + WAIT * 2), [job(2, 1)]);
    }
}
