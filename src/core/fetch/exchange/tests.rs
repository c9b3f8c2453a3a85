use std::time::Duration;

use super::super::capsule_buffer::CapsuleBuffer;
use super::super::order::QueueOrder;
use super::*;
use crate::core::admission::Quarantine;
use crate::core::runtime::Waker;
use crate::core::working_set::{Destination, Effect, Effects, FromWaitLists, Part, Settled, Ticket, Urgency};

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Capsules with a queue and one idle thread each.
fn state(capsules: usize, now: Instant) -> FetchState {
    let buffers = (0..capsules).map(|queue| {
        let mut capsule = CapsuleBuffer::new(QueueOrder::new([queue], true), 1, MS * 40, now);
        capsule.threads.join_idle(&Waker::default());
        capsule
    });
    let mut state = FetchState::new(buffers.collect(), capsules, Quarantine::new(3, HOUR, None), Waker::default(), now);
    state.lease_ends = now + HOUR;
    state
}

fn sent(state: &mut FetchState, now: Instant) -> Exchange {
    let NextMove::Send(exchange) = state.plan(Conditions { polling: false, saturated: false, now }, now + HOUR) else {
        panic!("nothing is sent")
    };
    exchange
}

fn wakes_after(state: &mut FetchState, now: Instant) -> Duration {
    let NextMove::SleepUntil(at) = state.plan(Conditions { polling: false, saturated: false, now }, now + HOUR) else {
        panic!("something is sent")
    };
    at - now
}

/// Answers each fetch with this many jobs, and an empty queue.
fn answer(state: &mut FetchState, exchange: Exchange, jobs: u64, now: Instant) {
    let fetched = exchange.fetches.iter().map(|(_, Fetch { request, .. })| {
        let queue = request.quotas[0].0;
        let jobs = (0..jobs).map(|job| (Ticket { token: request.first_token + job, strikes: 0, queue }, Vec::new()));
        vec![Fetched { queue, left: Left::Jobs(0), jobs: jobs.collect(), wait_lists: None }]
    });
    let replies = Replies { fetched: fetched.collect(), ..Replies::default() };
    state.complete(exchange, replies, now, now);
}

fn with_running_job(now: Instant) -> (FetchState, u64) {
    let mut state = state(1, now);
    let exchange = sent(&mut state, now);
    answer(&mut state, exchange, 1, now);
    let token = state.start_next(0, now).unwrap().ticket.token;
    (state, token)
}

#[test]
fn one_round_trip_serves_every_capsule_with_tokens_of_its_own() {
    let now = Instant::now();
    let tokens: Vec<_> =
        sent(&mut state(3, now), now).fetches.iter().map(|(_, fetch)| fetch.request.first_token).collect();
    assert_eq!(tokens, [1, 2, 3]);
}

#[test]
fn a_wake_up_that_overtakes_the_reply_is_kept() {
    let now = Instant::now();
    let mut state = state(1, now);
    let exchange = sent(&mut state, now);
    state.mark_non_empty([0], now);
    answer(&mut state, exchange, 0, now);
    assert_eq!(sent(&mut state, now + MS * 2).fetches.len(), 1);
}

#[test]
fn a_plain_ack_waits_for_company_and_a_retry_does_not() {
    let now = Instant::now();
    let (mut state, token) = with_running_job(now);
    state.settle(token, Effects::default(), now);
    assert_eq!(wakes_after(&mut state, now), MS * 7);

    let (mut state, token) = with_running_job(now);
    state.settle(token, Effects::moving_to(Destination::Retry(1.0, Vec::new())), now);
    state.settle(token, Effects::default(), now);
    assert_eq!(sent(&mut state, now).settlements.len(), 1);
}

#[test]
fn an_effect_says_how_long_its_ack_may_wait() {
    let now = Instant::now();
    let delay = |urgency| {
        let (mut state, token) = with_running_job(now);
        state.settle(token, Part::Effect(Effect { urgency, ..Effect::default() }).into(), now);
        state.flush_at.unwrap() - now
    };
    assert_eq!([Urgency::None, Urgency::IfLast, Urgency::Now].map(delay), [MS * 7, MS * 3 / 10, Duration::ZERO]);
}

#[test]
fn a_renewal_is_sent_only_while_its_job_runs() {
    let now = Instant::now();
    let (mut state, token) = with_running_job(now);
    state.ledger.run_mut(token).unwrap().renewal = Some(Box::default());
    state.post_renewals(now);
    state.settle(token, Effects::default(), now);
    state.post_renewals(now);
    assert_eq!(Vec::from_iter(state.ledger.unconfirmed().0.iter().map(Settlement::token)), [None, Some(token)]);
}

#[test]
fn a_grant_is_charged_with_its_time_on_a_thread_unless_the_job_only_moves_to_another_list() {
    let now = Instant::now();
    let charge = |effects| {
        let (mut state, token) = with_running_job(now);
        let taken = vec![(state.ledger.run_mut(token).unwrap().ticket, "*".to_owned())];
        let found = FromWaitLists { taken, has_ready: false, has_unsorted: false, awaits_sorter: false, due_in: None };
        state.note_wait_lists(0, found, now);
        state.settle(token, effects, now + MS);
        assert_eq!((state.queue_states[0].granted, state.flush_at), (0, Some(now + MS)));
        state.ledger.unconfirmed().0[0].effects.as_ref()?.thread_time
    };
    let moves = super::super::WaitListAccess::destination(b"other".to_vec());
    assert_eq!([Effects::default(), moves.into()].map(charge), [Some(MS), Some(Duration::ZERO)]);
}

#[test]
fn nothing_is_fetched_without_a_lease() {
    let now = Instant::now();
    let mut state = state(1, now);
    state.lease_ends = now;
    assert_eq!(wakes_after(&mut state, now), HOUR);
}

#[test]
fn a_refused_settlement_is_kept_and_its_thread_goes_on() {
    let now = Instant::now();
    let (mut state, token) = with_running_job(now);
    state.settle(token, Effects::moving_to(Destination::Retry(1.0, Vec::new())), now);
    let (mark, exchange) = (state.ledger.mark(), sent(&mut state, now));
    let settled = Settled { refused: vec![token], ..Settled::default() };
    state.complete(exchange, Replies { settled, ..Replies::default() }, now, now);
    assert_eq!((state.ledger.has_confirmed(mark), state.ledger.refused()), (true, 1));
}

#[test]
fn a_job_that_no_thread_takes_goes_back() {
    let now = Instant::now();
    let mut state = state(1, now);
    let exchange = sent(&mut state, now);
    answer(&mut state, exchange, 1, now);
    assert_eq!(wakes_after(&mut state, now), MS * 100);
    assert!(sent(&mut state, now + MS * 100).settlements[0].requeued().is_some());
}

#[test]
fn a_buffered_job_goes_back_once_an_earlier_queue_has_a_backlog() {
    let now = Instant::now();
    let mut state = state(2, now);
    state.capsules = vec![CapsuleBuffer::new(QueueOrder::new([0, 1], true), 1, MS * 40, now)];
    state.capsules[0].threads.join_idle(&Waker::default());
    let mut fetch = |queue, left| {
        state.mark_non_empty([queue], now);
        let exchange = sent(&mut state, now);
        let ticket = Ticket { token: exchange.fetches[0].1.request.first_token, strikes: 0, queue };
        let fetched =
            vec![vec![Fetched { queue, left: Left::Jobs(left), jobs: vec![(ticket, Vec::new())], wait_lists: None }]];
        state.complete(exchange, Replies { fetched, ..Replies::default() }, now, now);
        ticket
    };
    let [later, _, _] = [fetch(1, 5), fetch(0, 0), fetch(0, 5)];
    assert_eq!(state.capsules[0].buffer.len(), 2);
    assert_eq!(sent(&mut state, now).settlements[0].requeued(), Some(later));
}

#[test]
fn a_reply_that_comes_after_quiet_goes_back() {
    let now = Instant::now();
    let mut state = state(1, now);
    let exchange = sent(&mut state, now);
    state.quiet = true;
    answer(&mut state, exchange, 1, now);
    assert!(!state.has_job(0, now));
    assert!(sent(&mut state, now).settlements[0].requeued().is_some());
}

#[test]
fn the_backoff_of_a_capsule_that_keeps_losing_races_doubles_up_to_its_limit() {
    let mut now = Instant::now();
    let mut state = state(1, now);
    for longest in [2, 4, 8, 16, 32, 40, 40].map(|millis| MS * millis) {
        let exchange = sent(&mut state, now);
        answer(&mut state, exchange, 0, now);
        state.mark_non_empty([0], now);
        let backoff = wakes_after(&mut state, now);
        assert!((longest / 2..=longest).contains(&backoff), "{backoff:?} of {longest:?}");
        now += backoff;
    }
}

#[test]
fn acks_that_free_slots_wait_until_half_of_the_granted_jobs_have_ended() {
    let now = Instant::now();
    let mut state = state(1, now);
    let exchange = sent(&mut state, now);
    answer(&mut state, exchange, 6, now);
    let taken = Vec::from_iter((1..=6).map(|token| (Ticket { token, strikes: 0, queue: 0 }, "*".to_owned())));
    let found = FromWaitLists { taken, has_ready: false, has_unsorted: false, awaits_sorter: false, due_in: None };
    state.note_wait_lists(0, found, now);
    let flushes = [(); 3].map(|()| {
        let token = state.start_next(0, now).unwrap().ticket.token;
        state.settle(token, Effects::default(), now);
        state.flush_at
    });
    assert_eq!(flushes, [Some(now + MS), Some(now + MS), Some(now)]);
}
