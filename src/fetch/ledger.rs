//! Follows each fetched job from buffered to running to settled, once.

use std::collections::HashSet;
use std::time::Instant;

use super::queues::QueueId;

/// Names a job in the working set. The token keeps identical payloads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ticket {
    pub token: u64,
    pub strikes: u32,
    pub queue: QueueId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Ack,
    Front,
    Back,
    /// Not an end: records that a struck job is about to run.
    Started,
    /// Not an end: takes that back.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settlement {
    pub ticket: Ticket,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub ticket: Ticket,
    pub capsule: usize,
    pub since: Instant,
}

/// Buffered jobs live in their capsules; every other job that Redis holds for us is here.
#[derive(Default)]
pub(super) struct Ledger {
    running: foldhash::HashMap<u64, Run>,
    /// Jobs whose retry Redis refused, and since when.
    held: Vec<(Ticket, Instant)>,
    /// An entry stays until Redis confirms it, so that a lost reply loses nothing.
    outbox: Vec<Settlement>,
    confirmed: u64,
}

impl Ledger {
    pub fn start(&mut self, run: Run) {
        self.running.insert(run.ticket.token, run);
    }

    /// Ends a running job. A late call finds nothing and does nothing.
    pub fn end(&mut self, token: u64, fate: Fate) -> Option<Run> {
        let run = self.running.remove(&token)?;
        self.post(run.ticket, fate);
        Some(run)
    }

    pub fn post(&mut self, ticket: Ticket, fate: Fate) {
        self.outbox.push(Settlement { ticket, fate });
    }

    pub fn hold(&mut self, token: u64, now: Instant) -> Option<Run> {
        let run = self.running.remove(&token)?;
        self.held.push((run.ticket, now));
        if run.ticket.strikes > 0 {
            self.post(run.ticket, Fate::Stopped);
        }
        Some(run)
    }

    pub fn held_since(&self) -> Option<Instant> {
        self.held.first().map(|(_, since)| *since)
    }

    pub fn return_held(&mut self) {
        for (ticket, _) in std::mem::take(&mut self.held) {
            self.post(ticket, Fate::Front);
        }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn oldest_start(&self) -> Option<Instant> {
        self.running.values().map(|run| run.since).min()
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn outbox(&self) -> &[Settlement] {
        &self.outbox
    }

    /// Redis has applied the first `count` entries of the outbox.
    pub fn confirm(&mut self, count: usize) {
        self.outbox.drain(..count);
        self.confirmed += count as u64;
    }

    /// A mark that [`Self::has_confirmed`] passes once everything posted so far is applied.
    pub fn mark(&self) -> u64 {
        self.confirmed + self.outbox.len() as u64
    }

    pub fn has_confirmed(&self, mark: u64) -> bool {
        self.confirmed >= mark
    }

    /// Returns the jobs that Redis holds and we have never seen: their fetch reply was lost.
    /// The buffers must be in the outbox by now.
    pub fn reconcile(&mut self, in_redis: Vec<Ticket>) {
        let ended = self.outbox.iter().map(|settlement| settlement.ticket);
        let known: HashSet<_> = ended.chain(self.held.iter().map(|(ticket, _)| *ticket)).collect();
        for ticket in in_redis {
            if !known.contains(&ticket) && !self.running.contains_key(&ticket.token) {
                self.post(ticket, Fate::Front);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Fetch { reply_lost: bool },
        End(u64, Fate),
        Hold(u64),
        ReturnHeld,
        Flush { applied: bool, reply_lost: bool },
        Reconcile,
    }

    fn step() -> impl Strategy<Value = Step> {
        let fate = prop_oneof![Just(Fate::Ack), Just(Fate::Front), Just(Fate::Back)];
        prop_oneof![
            3 => any::<bool>().prop_map(|reply_lost| Step::Fetch { reply_lost }),
            4 => (0..20u64, fate).prop_map(|(token, fate)| Step::End(token, fate)),
            1 => (0..20u64).prop_map(Step::Hold),
            1 => Just(Step::ReturnHeld),
            2 => any::<(bool, bool)>().prop_map(|(applied, reply_lost)| Step::Flush { applied, reply_lost }),
            1 => Just(Step::Reconcile),
        ]
    }

    /// The ledger beside a model of Redis.
    #[derive(Default)]
    struct World {
        ledger: Ledger,
        fetched: u64,
        working: BTreeMap<u64, Ticket>,
        intended: BTreeMap<u64, Fate>,
        applied: BTreeMap<u64, Fate>,
    }

    impl World {
        fn apply(&mut self, step: Step) {
            match step {
                Step::Fetch { reply_lost } => {
                    let ticket = Ticket { token: self.fetched, strikes: 0, queue: 0 };
                    self.fetched += 1;
                    self.working.insert(ticket.token, ticket);
                    if reply_lost {
                        self.intended.insert(ticket.token, Fate::Front);
                    } else {
                        self.ledger.start(Run { ticket, capsule: 0, since: Instant::now() });
                    }
                }
                Step::End(token, fate) => {
                    self.ledger.end(token, fate);
                    self.intend(token, fate);
                }
                Step::Hold(token) => {
                    self.ledger.hold(token, Instant::now());
                    self.intend(token, Fate::Front);
                }
                Step::ReturnHeld => self.ledger.return_held(),
                Step::Flush { applied: false, .. } => {}
                Step::Flush { reply_lost, .. } => {
                    for Settlement { ticket, fate } in self.ledger.outbox() {
                        if self.working.remove(&ticket.token).is_some() {
                            self.applied.insert(ticket.token, *fate);
                        }
                    }
                    if !reply_lost {
                        self.ledger.confirm(self.ledger.outbox().len());
                    }
                }
                Step::Reconcile => self.ledger.reconcile(self.working.values().copied().collect()),
            }
        }

        fn intend(&mut self, token: u64, fate: Fate) {
            if token < self.fetched {
                self.intended.entry(token).or_insert(fate);
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn every_job_meets_its_first_fate_whichever_replies_are_lost(steps in prop::collection::vec(step(), 0..80)) {
            let mut world = World::default();
            steps.into_iter().for_each(|step| world.apply(step));
            for step in [Step::Reconcile, Step::ReturnHeld, Step::Flush { applied: true, reply_lost: false }] {
                world.apply(step);
            }
            prop_assert_eq!(&world.applied, &world.intended);
            prop_assert_eq!(world.working.len(), world.ledger.running());
            prop_assert!(world.ledger.has_confirmed(world.ledger.mark()));
        }
    }
}
