use proptest::prelude::*;

use super::*;

const PDF: ThreadId = ThreadId(1);
const CSV: ThreadId = ThreadId(2);
const QUERY: ThreadId = ThreadId(3);
const OTHER_RACTOR: ThreadId = ThreadId(4);
const SLICE: Duration = Duration::from_millis(1);

/// A policy with a clock that only the test moves.
struct Scene {
    policy: Policy,
    now: Instant,
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl Scene {
    fn new() -> Self {
        let mut policy = Policy::new(Some(SLICE));
        [PDF, CSV, QUERY].into_iter().for_each(|id| policy.watch(id));
        Self { policy, now: Instant::now() }
    }

    /// `QUERY` is away on a query, and `PDF` has computed for 20 ms.
    fn computing() -> Self {
        let mut scene = Self::new();
        scene.run(QUERY, Duration::ZERO);
        scene.block(QUERY);
        scene.run(PDF, ms(20));
        scene
    }

    fn run(&mut self, id: ThreadId, time: Duration) -> Option<Duration> {
        let waited = self.policy.acquired(id, self.now);
        self.now += time;
        waited
    }

    fn block(&mut self, id: ThreadId) {
        self.policy.let_go(id, LetGo::BlockingCall, self.now);
    }

    fn ready(&mut self, id: ThreadId) {
        self.policy.ready(id, self.now);
    }

    fn pass(&mut self, id: ThreadId) {
        self.policy.let_go(id, LetGo::SleepOrPass, self.now);
        self.ready(id);
    }

    fn hand_over(&mut self, id: ThreadId) {
        assert!(self.policy.must_hand_over(id, self.now));
        self.block(id);
        assert_eq!(self.policy.handed_over(id), Some(self.policy.turn()));
        self.ready(id);
    }

    fn time_left(&self) -> Option<Duration> {
        self.policy.deadline().map(|deadline| deadline - self.now)
    }

    fn is_saturated(&self) -> bool {
        self.policy.saturated_from().is_some_and(|from| from <= self.now)
    }
}

#[test]
fn a_computing_thread_hands_over_as_soon_as_another_is_back_from_io() {
    let mut scene = Scene::computing();
    assert_eq!(scene.time_left(), None);

    scene.ready(QUERY);
    assert!(scene.policy.must_hand_over(PDF, scene.now));
    assert!(!scene.policy.must_hand_over(CSV, scene.now));
}

#[test]
fn a_computing_thread_keeps_the_gvl_for_a_whole_slice() {
    let mut scene = Scene::computing();
    scene.ready(QUERY);
    scene.hand_over(PDF);
    scene.run(QUERY, Duration::ZERO);
    scene.block(QUERY);
    scene.ready(QUERY);

    scene.run(PDF, Duration::ZERO);
    assert_eq!(scene.time_left(), Some(SLICE));
    assert!(!scene.policy.must_hand_over(PDF, scene.now));
}

#[test]
fn a_computing_thread_gets_as_long_a_turn_as_one_that_computes_between_its_queries() {
    let mut scene = Scene::computing();
    scene.ready(QUERY);
    scene.ready(CSV);
    scene.hand_over(PDF);
    scene.run(QUERY, ms(3));
    scene.block(QUERY);

    scene.run(PDF, Duration::ZERO);
    assert_eq!(scene.time_left(), Some(ms(3)));
}

#[test]
fn a_computing_thread_keeps_a_third_of_the_gvl_however_many_threads_query() {
    for (threads, turn) in [(1, ms(4)), (4, ms(1)), (19, ms(1)), (19, ms(4)), (100, Duration::from_micros(200))] {
        let mut scene = Scene::computing();
        let querying: Vec<_> = (10..10 + threads).map(ThreadId).collect();
        for id in &querying {
            scene.policy.watch(*id);
            scene.ready(*id);
        }
        let (start, mut computed) = (scene.now, Duration::ZERO);
        for _ in 0..20 {
            scene.hand_over(PDF);
            for id in &querying {
                scene.run(*id, turn);
                scene.block(*id);
                scene.ready(*id);
            }
            scene.run(PDF, Duration::ZERO);
            let own_turn = scene.time_left().unwrap();
            (scene.now, computed) = (scene.now + own_turn, computed + own_turn);
        }
        let share = computed.div_duration_f64(scene.now - start);
        assert!((1.0 / 3.0..=0.5).contains(&share), "{share} beside {threads} threads");
    }
}

#[test]
fn without_a_slice_no_thread_hands_over_and_the_readings_go_on() {
    let mut scene = Scene::computing();
    scene.policy.slice = None;
    scene.ready(QUERY);
    scene.now += ms(30);
    assert_eq!((scene.time_left(), scene.is_saturated()), (None, true));
    scene.pass(PDF);
    assert_eq!(scene.run(QUERY, Duration::ZERO), Some(ms(30)));
}

#[test]
fn each_computing_thread_ahead_in_the_queue_gets_one_slice() {
    let mut scene = Scene::computing();
    scene.pass(PDF);
    scene.run(CSV, ms(50));
    scene.ready(QUERY);
    scene.hand_over(CSV);
    scene.run(PDF, SLICE);
    scene.hand_over(PDF);

    assert_eq!(scene.run(QUERY, Duration::ZERO), Some(SLICE));
    scene.block(QUERY);
    scene.run(CSV, ms(40));
    assert_eq!(scene.time_left(), None);
}

#[test]
fn threads_that_pass_or_are_preempted_ask_for_nothing() {
    let mut scene = Scene::new();
    for turn in [ms(50), ms(2), Duration::from_micros(400)] {
        for id in [PDF, CSV, PDF, CSV] {
            scene.run(id, turn);
            assert_eq!(scene.time_left(), None);
            scene.pass(id);
        }
    }
}

#[test]
fn the_ruby_between_two_queries_is_not_interrupted_until_it_counts_as_computing() {
    let mut scene = Scene::computing();
    scene.block(PDF);
    scene.now += ms(30);
    scene.ready(PDF);
    scene.run(PDF, ms(2));
    scene.ready(QUERY);
    assert_eq!(scene.time_left(), Some(COMPUTING_AFTER - ms(2)));
}

#[test]
fn short_turns_add_up_to_computing() {
    let mut scene = Scene::new();
    for _ in 0..5 {
        scene.run(PDF, ms(1));
        scene.pass(PDF);
    }
    scene.run(PDF, Duration::ZERO);
    scene.ready(QUERY);
    assert_eq!(scene.time_left(), Some(SLICE));
}

#[test]
fn a_sleep_is_told_from_a_pass_by_its_length_or_by_another_thread_having_run() {
    let mut long = Scene::computing();
    long.pass(PDF);
    long.run(QUERY, Duration::ZERO);
    long.policy.let_go(QUERY, LetGo::SleepOrPass, long.now);
    long.now += LONGEST_PASS;
    long.ready(QUERY);
    long.run(PDF, Duration::ZERO);
    assert_eq!(long.time_left(), Some(SLICE));

    let mut short = Scene::computing();
    short.pass(PDF);
    short.run(QUERY, Duration::ZERO);
    short.policy.let_go(QUERY, LetGo::SleepOrPass, short.now);
    short.run(PDF, Duration::ZERO);
    short.ready(QUERY);
    assert_eq!(short.time_left(), Some(SLICE));
}

#[test]
fn a_thread_that_computes_between_its_queries_leaves_as_much_time_to_the_others() {
    let mut scene = Scene::computing();
    scene.pass(PDF);
    scene.run(CSV, ms(40));
    scene.block(CSV);
    scene.run(PDF, ms(1));
    scene.ready(CSV);
    assert_eq!(scene.time_left(), Some(ms(39)));
}

#[test]
fn waits_add_up_for_each_thread_and_leave_out_the_io() {
    let mut scene = Scene::computing();
    scene.ready(QUERY);
    scene.now += ms(3);
    scene.hand_over(PDF);
    assert_eq!(scene.run(QUERY, ms(2)), Some(ms(3)));
    scene.block(QUERY);
    assert_eq!(scene.run(PDF, ms(100)), Some(ms(2)));
    scene.ready(QUERY);
    scene.now += ms(4);
    scene.pass(PDF);
    assert_eq!(scene.run(QUERY, Duration::ZERO), Some(ms(7)));
}

#[test]
fn the_gvl_is_saturated_while_a_computing_thread_holds_it_or_waits_for_it() {
    let mut scene = Scene::new();
    assert!(!scene.is_saturated());
    scene.run(PDF, COMPUTING_AFTER - ms(1));
    assert!(!scene.is_saturated());
    scene.now += ms(1);
    assert!(scene.is_saturated());

    scene.ready(QUERY);
    scene.hand_over(PDF);
    scene.run(QUERY, Duration::ZERO);
    assert!(scene.is_saturated());

    scene.block(QUERY);
    scene.run(PDF, ms(1));
    scene.block(PDF);
    assert!(!scene.is_saturated());
}

#[test]
fn threads_of_other_ractors_count_for_nothing() {
    let mut scene = Scene::computing();
    scene.ready(OTHER_RACTOR);
    assert_eq!(scene.time_left(), None);
    assert_eq!(scene.run(OTHER_RACTOR, ms(20)), None);
    scene.block(OTHER_RACTOR);

    scene.ready(QUERY);
    assert!(scene.policy.must_hand_over(PDF, scene.now));
}

proptest! {
    #![proptest_config(crate::core::runtime::seeded_cases())]

    /// Ruby's versions differ in which events they repeat or leave out.
    #[test]
    fn any_order_of_events_leaves_the_holder_its_slice_and_leaks_nothing(
        events in prop::collection::vec((0..6, 1..=4_usize, 0..8000_u64), 0..200),
    ) {
        let mut scene = Scene::new();
        for (event, id, microseconds) in events {
            let id = ThreadId(id);
            match event {
                0 => {
                    if scene.run(id, Duration::ZERO).is_some() {
                        prop_assert!(scene.time_left().is_none_or(|left| left >= SLICE));
                    }
                }
                1 => scene.block(id),
                2 => scene.pass(id),
                3 => scene.ready(id),
                4 => drop(scene.policy.handed_over(id)),
                _ => {
                    scene.policy.exited(id);
                    scene.policy.watch(id);
                }
            }
            scene.now += Duration::from_micros(microseconds);
            prop_assert!(scene.policy.claims.len() + scene.policy.preempted.len() <= scene.policy.threads.len());
        }
        (1..=4).for_each(|id| scene.policy.exited(ThreadId(id)));
        prop_assert!(scene.policy.threads.is_empty() && scene.policy.claims.is_empty());
        prop_assert_eq!(scene.policy.saturated_from(), None);
    }
}

#[test]
fn a_group_has_its_threads_turns_and_their_waits_for_the_gvl_and_for_each_other() {
    let mut scene = Scene::new();
    [PDF, QUERY].into_iter().for_each(|id| scene.policy.join_group(id, 0));
    for owner_of_lock in [CSV, PDF] {
        scene.run(QUERY, ms(1));
        scene.block(QUERY);
        scene.run(owner_of_lock, ms(20));
        scene.policy.woken_by_owner(QUERY, scene.now);
        scene.ready(QUERY);
        assert_eq!([0, 1].map(|group| scene.policy.line_of_group(group)), [1, 0]);
        scene.block(owner_of_lock);
    }
    scene.now += ms(100);
    let times = scene.policy.times_of_group(0, scene.now);
    assert_eq!(times, GroupTimes { owned: ms(22), wanted: ms(22 + 20 + 100), turns: 1 });
}
