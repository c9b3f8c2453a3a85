//! What a struck job needs before it starts.
//!
//! A crash cannot say which job caused it. So a struck job is struck again only if Redis was told that it had
//! started, and its last attempt runs alone. A job that merely shared crashes never passes the limit.

use std::time::Instant;

use parking_lot::MutexGuard;

use super::ledger::{Fate, Ticket};
use super::state::State;
use super::{Delivery, Fetcher};
use crate::Waker;
use crate::runtime::diagnostics::Event;

impl Fetcher {
    /// Blocks until the job may start. Otherwise it goes back to its queue, and `None` is returned.
    pub(super) fn clear(&self, state: &mut MutexGuard<State>, job: Delivery, waker: &Waker) -> Option<Delivery> {
        if job.strikes == 0 || job.strikes > self.max_recoveries {
            return Some(job);
        }
        let (now, alone) = (Instant::now(), job.strikes == self.max_recoveries);
        let deadline = now + self.lease;
        if alone && state.ledger.oldest_start().is_some_and(|start| now - start >= self.lease) {
            // Waiting for a job that long would idle the whole process, again and again.
            state.hold(job.token, now);
            return None;
        } else if alone {
            state.begin_solo(job.token, now);
        }
        state.suspects.push(waker.clone());
        let wait_for = |state: &mut MutexGuard<State>, condition: &dyn Fn(&State) -> bool| {
            while !condition(state) && !state.quiet && !waker.interrupted() && Instant::now() < deadline {
                MutexGuard::unlocked(state, || waker.wait_until(deadline));
            }
            condition(state)
        };

        let has_room = !alone || wait_for(state, &|state| state.ledger.running() == 1);
        let cleared = has_room && {
            state.ledger.post(Ticket { token: job.token, strikes: job.strikes, queue: job.queue }, Fate::Started);
            state.flush_by(Instant::now());
            let mark = state.ledger.mark();
            wait_for(state, &|state| state.ledger.has_confirmed(mark))
        };
        state.suspects.retain(|suspect| !suspect.is(waker));
        let now = Instant::now();
        if cleared && now < state.lease_ends {
            return Some(job);
        }
        // Behind a long job, waiting on would idle the whole process. The backlog and the peers get their turn.
        let crowded_out = !has_room && now >= deadline;
        if crowded_out {
            self.diagnostics.report(Event::Warn(format!(
                "A job on its last recovery must run alone, but others here ran for a whole lease; it goes to the back of queue {:?}",
                self.queues.name(job.queue)
            )));
        }
        state.end(job.token, if crowded_out { Fate::Back } else { Fate::Front }, now);
        None
    }
}
