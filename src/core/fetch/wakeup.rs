//! Idling without polling.
//!
//! No command both blocks on several lists and keeps a copy of what it pops. So the fetch connection turns on client
//! tracking instead: Redis then announces, on that same connection, the first change to each key that it has read.

use std::time::{Duration, Instant};

use redis::{PushKind, RedisResult, Value};

use super::Fetcher;
use super::idleness::Idleness;
use super::restrictions::Restrictions;
use crate::core::store::{Socket, keys};
use crate::core::working_set::QueueId;

/// The poll that catches a lost wake-up and a dead connection.
const SAFETY_POLL: Duration = Duration::from_secs(1);
/// Without tracking, restrictions are read this often, and whenever a poll finds a job.
const UNTRACKED_RESTRICTIONS_POLL: Duration = Duration::from_millis(250);
/// A worker that saves commands has no job to restrict, and reads them only to see a pause end.
const IDLE_RESTRICTIONS_POLL: Duration = Duration::from_secs(2);

/// Keeps the fetcher's knowledge of which queues are empty, and what must not run, up to date.
pub(super) struct Watch {
    /// False where Redis refuses tracking, or a proxy accepts it and passes no announcement on.
    is_tracking: bool,
    polled: Instant,
    idleness: Idleness,
    pub restrictions: Restrictions,
}

impl Watch {
    pub fn new(restrictions: Restrictions, now: Instant) -> Self {
        Self { is_tracking: false, polled: now, idleness: Idleness::new(now), restrictions }
    }

    pub fn is_polling(&self) -> bool {
        !self.is_tracking
    }

    /// Whether it polls, and has been idle for long enough that every other poll should slow down too.
    pub fn saves_commands(&self) -> bool {
        !self.is_tracking && self.idleness.is_long(self.polled)
    }

    pub fn next_poll(&self) -> Instant {
        self.polled + if self.is_tracking { SAFETY_POLL } else { self.idleness.poll_interval(self.polled) }
    }

    /// Turns tracking on for a new connection.
    pub fn start(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        let mut track = redis::cmd("CLIENT");
        // NOLOOP leaves out our own changes. Dragonfly accepts it, and then announces nothing at all.
        track.arg("TRACKING").arg("ON").arg((!redis.is_dragonfly()).then_some("NOLOOP"));
        self.is_tracking = match track.exec(redis) {
            Err(error) if error.code().is_none() => return Err(error),
            reply => reply.is_ok(),
        };
        self.forget_everything(redis, fetcher)
    }

    pub fn run_once(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        self.hear(redis, fetcher)?;
        if Instant::now() >= self.next_poll() { self.poll(redis, fetcher) } else { Ok(()) }
    }

    /// Takes in Redis's announcements, and says whether there were any.
    fn hear(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<bool> {
        let pushes = redis.take_pushes();
        let heard = !pushes.is_empty();
        for push in pushes {
            let Value::Push { kind: PushKind::Invalidate, mut data } = push else { continue };
            self.is_tracking = true;
            match data.pop().map(redis::from_redis_value::<Option<Vec<String>>>) {
                Some(Ok(Some(changed))) => self.note_changes(&changed, redis, fetcher)?,
                // A flush names no keys, and forgets all that was tracked.
                _ => self.forget_everything(redis, fetcher)?,
            }
        }
        Ok(heard)
    }

    fn note_changes(&mut self, changed: &[String], redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        if changed.iter().any(|key| self.restrictions.are_in(key)) {
            self.restrictions.read(redis, fetcher)?;
        }
        let (mut state, now) = (fetcher.state.lock(), Instant::now());
        let queues = changed.iter().filter_map(|key| fetcher.queues.id(keys::queue_signalled_by(key)?));
        state.mark_non_empty(queues, now);
        for capsule in changed.iter().filter_map(|key| super::standby::capsule_woken_by(key)) {
            state.capsules.get_mut(capsule).into_iter().for_each(|capsule| capsule.peers.note_woken());
        }
        Ok(())
    }

    fn forget_everything(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        {
            let mut state = fetcher.state.lock();
            state.mark_non_empty(fetcher.queues.ids(), Instant::now());
            state.capsules.iter_mut().for_each(|capsule| capsule.peers.note_woken());
        }
        self.restrictions.start_over();
        self.restrictions.read(redis, fetcher)
    }

    fn poll(&mut self, redis: &mut Socket, fetcher: &Fetcher) -> RedisResult<()> {
        self.polled = Instant::now();
        let (empty, will_fetch): (Vec<_>, _) = {
            let mut state = fetcher.state.lock();
            let last_start = state.capsules.iter().map(|capsule| capsule.threads.last_start()).max();
            let last_work = if state.ledger.running() > 0 { Some(self.polled) } else { last_start };
            last_work.inspect(|at| self.idleness.note_work(*at));
            let unreadable: Vec<_> =
                fetcher.queues.ids().filter(|queue| state.queue_states[*queue].unreadable).collect();
            state.mark_non_empty(unreadable, self.polled);
            state.review_use_of_wait_lists(fetcher.lease, self.polled);
            // Only a fetch can tell whether a wait list has a job to give.
            if !self.is_tracking && state.wait_lists.in_use {
                state.mark_non_empty(fetcher.queues.ids(), self.polled);
            }
            let is_empty = |queue: &QueueId| !state.quiet && !state.queue_states[*queue].maybe_non_empty;
            (fetcher.queues.ids().filter(is_empty).collect(), state.wait_lists.in_use)
        };
        let mut keys: Vec<&str> = empty.iter().map(|queue| fetcher.queues.key(*queue)).collect();
        if self.saves_commands() {
            keys.extend(self.restrictions.keys_to_poll_when_idle().map(|key| -> &str { key }));
        }
        // An announcement of what the poll finds comes before the poll's reply.
        if !keys.is_empty()
            && redis::cmd("EXISTS").arg(keys).query::<usize>(redis)? > 0
            && !self.hear(redis, fetcher)?
        {
            self.is_tracking = false;
            self.idleness.note_work(self.polled);
            fetcher.state.lock().mark_non_empty(empty, Instant::now());
            return self.restrictions.read(redis, fetcher);
        }
        let is_idle = self.saves_commands() && !will_fetch;
        let interval = if is_idle { IDLE_RESTRICTIONS_POLL } else { UNTRACKED_RESTRICTIONS_POLL };
        if self.is_tracking || self.restrictions.age() >= interval {
            self.restrictions.read(redis, fetcher)
        } else {
            Ok(())
        }
    }
}
