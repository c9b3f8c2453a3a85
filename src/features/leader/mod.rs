//! The app's own elected role: one process of the fleet is the leader.
//!
//! A native thread keeps the role, so that busy Ruby threads do not cost it. A process stops calling itself the leader
//! well before its term can end in Redis, also when it is frozen or cut off.

pub(crate) mod keys;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use crate::core::error::Result;
use crate::core::runtime::Waker;
use crate::core::runtime::service::{Service, Task};
use crate::core::store::{Connection, Election, Store};

/// A long lease must not leave the fleet as long without a leader.
const LONGEST_TERM: Duration = Duration::from_secs(30);
const ROUNDS_PER_TERM: u32 = 10;
/// For the first round, for a change, and for leaving.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Role {
    /// Rises each time that this process gains the role, so that a loss shows even after it is won back.
    tenure: u64,
    held_until: Option<Instant>,
    resigned: bool,
}

impl Role {
    fn time_left(&self) -> Option<Duration> {
        self.held_until.filter(|_| !self.resigned)?.checked_duration_since(Instant::now())
    }

    fn current_tenure(&self) -> Option<u64> {
        self.time_left().map(|_| self.tenure)
    }
}

/// A process that stands for the role.
pub struct Candidate {
    role: Arc<Mutex<Role>>,
    changed: Sender<()>,
    changes: Receiver<()>,
    /// Closes when the first round is over.
    first_round: Receiver<()>,
    service: Service,
}

impl Candidate {
    pub(crate) fn start(owner: &str, lease: Duration, store: &Arc<Store>) -> Result<Self> {
        let term = lease.min(LONGEST_TERM);
        let (role, (changed, changes), (in_first_round, first_round)) = (Arc::default(), bounded(1), bounded(0));
        let campaign = Campaign {
            connection: Connection::new(Some("leader"), store).with_longest_timeout(term / 2),
            election: Election::new(keys::LEADER_ELECTION, owner, term),
            term,
            role: Arc::clone(&role),
            changed: Sender::clone(&changed),
            in_first_round: Some(in_first_round),
        };
        let service = Service::start("leader", &store.diagnostics, Waker::default(), campaign)?;
        Ok(Self { role, changed, changes, first_round, service })
    }

    /// The number of the tenure, while this process is the leader.
    pub fn tenure(&self) -> Option<u64> {
        self.role.lock().current_tenure()
    }

    /// Waits briefly until Redis has been asked once.
    pub fn await_first_round(&self, waker: &Waker) {
        waker.receive(&self.first_round, LONGEST_WAIT);
    }

    /// Waits briefly for [`Self::tenure`] to change.
    pub fn await_change(&self, waker: &Waker) {
        let time_left = self.role.lock().time_left();
        waker.receive(&self.changes, time_left.map_or(LONGEST_WAIT, |left| left.min(LONGEST_WAIT)));
    }

    /// Stops being the leader for good. No other process follows until [`Self::leave`], or the end of the term.
    pub fn resign(&self) {
        self.role.lock().resigned = true;
        let _ = self.changed.try_send(());
    }

    /// Frees the role for another process, and ends the thread.
    pub fn leave(&self) {
        self.resign();
        self.service.stop(Instant::now() + LONGEST_WAIT);
    }
}

struct Campaign {
    connection: Connection,
    election: Election,
    term: Duration,
    role: Arc<Mutex<Role>>,
    changed: Sender<()>,
    in_first_round: Option<Sender<()>>,
}

impl Campaign {
    fn note(&self, held_until: Option<Instant>) {
        let mut role = self.role.lock();
        let was_leader = role.time_left().is_some();
        role.held_until = held_until;
        if was_leader != role.time_left().is_some() {
            role.tenure += u64::from(!was_leader);
            // A full channel already tells of a change.
            let _ = self.changed.try_send(());
        }
    }
}

impl Task for Campaign {
    fn run_once(&mut self, _: &Waker) -> Duration {
        let (asked, pause) = (Instant::now(), self.term / ROUNDS_PER_TERM);
        if self.role.lock().resigned {
            return pause;
        }
        let round = self.connection.run(|redis| self.election.acquire(redis));
        if let Ok(has_seat) = round {
            // The election renews a term once a third of it has passed, so at least two thirds are left.
            self.note(has_seat.then(|| asked + self.term / 2));
        }
        self.in_first_round = None;
        round.map_or_else(|_| self.connection.backoff().min(pause), |_| pause)
    }

    fn finish(&mut self) {
        if self.election.is_held() {
            // If Redis is away, the term runs out.
            let _ = self.connection.run(|redis| self.election.leave(redis));
        }
    }
}
