use std::collections::BTreeMap;

use proptest::prelude::*;

use super::super::Destination;
use super::*;

#[derive(Clone, Debug)]
enum Step {
    Fetch { reply_lost: bool },
    Settle(u64, Option<Destination>),
    Flush { applied: bool, reply_lost: bool, retries_refused: bool },
    ResendRefused,
    Register,
}

const CLEAN_FLUSH: Step = Step::Flush { applied: true, reply_lost: false, retries_refused: false };
const RETRY: Destination = Destination::Retry(1.0, Vec::new());

fn step() -> impl Strategy<Value = Step> {
    let destination = prop_oneof![Just(None), Just(Some(Destination::QueueBack)), Just(Some(RETRY))];
    let flush = |(applied, reply_lost, retries_refused)| Step::Flush { applied, reply_lost, retries_refused };
    prop_oneof![
        3 => any::<bool>().prop_map(|reply_lost| Step::Fetch { reply_lost }),
        4 => (0..20u64, destination).prop_map(|(token, destination)| Step::Settle(token, destination)),
        2 => any::<(bool, bool, bool)>().prop_map(flush),
        1 => Just(Step::ResendRefused),
        1 => Just(Step::Register),
    ]
}

/// The ledger beside a model of Redis.
#[derive(Default)]
struct World {
    ledger: Ledger,
    fetched: u64,
    working: BTreeMap<u64, Ticket>,
    intended: BTreeMap<u64, Option<Destination>>,
    applied: Vec<(u64, Option<Destination>)>,
}

impl World {
    fn apply(&mut self, step: Step) {
        match step {
            Step::Fetch { reply_lost } => self.fetch(reply_lost),
            Step::Settle(token, destination) => {
                self.ledger.settle(token, Effects { destination: destination.clone(), ..Effects::default() });
                if token < self.fetched {
                    self.intended.entry(token).or_insert(destination);
                }
            }
            Step::Flush { applied, reply_lost, retries_refused } => {
                let (settlements, _) = self.ledger.unconfirmed();
                let refused = if applied { self.settle(&settlements, retries_refused) } else { Vec::new() };
                if applied && !reply_lost {
                    self.ledger.confirm(settlements.len(), &refused, Vec::new());
                } else {
                    self.ledger.doubt(settlements.len());
                }
            }
            Step::ResendRefused => self.ledger.resend_refused(),
            Step::Register => self.register(true),
        }
    }

    fn fetch(&mut self, reply_lost: bool) {
        let ticket = Ticket { token: self.fetched, strikes: 0, queue: 0 };
        self.fetched += 1;
        self.working.insert(ticket.token, ticket);
        if reply_lost {
            self.intended.insert(ticket.token, Some(Destination::QueueFront));
        } else {
            self.ledger.add(Run {
                ticket,
                capsule: 0,
                thread: NativeThread::current(),
                since: Instant::now(),
                payload: Some(Arc::default()),
                is_restored: false,
                renewal: None,
            });
        }
    }

    fn settle(&mut self, settlements: &[Settlement], retries_refused: bool) -> Vec<u64> {
        let mut refused = Vec::new();
        for settlement in settlements {
            let token = settlement.token().unwrap();
            let destination = settlement.effects.as_ref().and_then(|effects| effects.destination.clone());
            if retries_refused && destination == Some(RETRY) && self.working.contains_key(&token) {
                refused.push(token);
            } else if self.working.remove(&token).is_some() {
                self.applied.push((token, destination));
            }
        }
        refused
    }

    fn register(&mut self, working_set_survived: bool) {
        let in_redis: Vec<_> = self.working.values().copied().collect();
        self.ledger.return_unknown(&in_redis);
        for (ticket, _) in self.ledger.missing(&in_redis, working_set_survived) {
            self.working.insert(ticket.token, ticket);
        }
    }
}

proptest! {
    #![proptest_config(crate::core::runtime::seeded_cases())]

    #[test]
    fn every_job_is_settled_once_in_its_first_way_whichever_replies_are_lost(steps in prop::collection::vec(step(), 0..80)) {
        let mut world = World::default();
        steps.into_iter().chain([Step::Register, Step::ResendRefused, CLEAN_FLUSH]).for_each(|step| world.apply(step));
        world.applied.sort_by_key(|(token, _)| *token);
        prop_assert_eq!(&world.applied, &Vec::from_iter(world.intended));
        prop_assert_eq!(world.working.len(), world.ledger.running());
        prop_assert!(world.ledger.has_confirmed(world.ledger.mark()));
    }
}

#[test]
fn a_job_that_redis_lost_is_restored_unless_a_peer_recovered_it() {
    let mut world = World::default();
    (0..3).for_each(|_| world.fetch(false));
    world.apply(Step::Settle(0, Some(RETRY)));
    world.working.clear();
    world.ledger.disown(2);
    world.register(false);
    [Step::Settle(1, Some(RETRY)), Step::Settle(2, Some(RETRY)), CLEAN_FLUSH]
        .into_iter()
        .for_each(|step| world.apply(step));
    assert_eq!(world.applied, [(0, Some(RETRY)), (1, Some(RETRY))]);
}
