//! The end of a job in Redis: its ack and its effects, in one step.

use std::collections::BTreeSet;
use std::sync::Arc;

use redis::RedisResult;

use super::{Destination, Effect, Effects, QueueId, Ticket, WorkingSet};
use crate::core::store::{Argument, Socket, args, keys, scripts};

/// One script applies at most this many steps, so that Redis is never busy for long.
const STEPS_PER_SCRIPT: usize = 500;
/// Moving this many bytes of a job counts as one more, so a script moves about a megabyte.
const BYTES_PER_STEP: usize = 2048;

/// A job that has ended here, until Redis confirms that.
#[derive(Clone)]
pub(crate) struct Settlement {
    /// `None` for a job that another fetcher took, and for effects of one that is still running.
    pub ticket: Option<Ticket>,
    /// `None` for a plain ack.
    pub effects: Option<Arc<Effects>>,
    /// Kept while the effects depend on the job being in the working set, which Redis could lose.
    pub payload: Option<Arc<Vec<u8>>>,
}

/// Redis's answer to the settlements that have effects.
#[derive(Default)]
pub(crate) struct Settled {
    /// The tokens of the jobs that their destination refused. They are still in the working set.
    pub refused: Vec<u64>,
    /// A key of another type, or an ACL, is the usual cause.
    pub errors: BTreeSet<String>,
    /// The queues whose wait lists may now have a job to give.
    pub changed_queues: Vec<QueueId>,
    /// The queues to which an effect has added a job.
    pub pushed_to: Vec<QueueId>,
}

impl Settlement {
    pub fn new(ticket: Option<Ticket>, effects: Effects, payload: Option<Arc<Vec<u8>>>) -> Self {
        let effects = (!effects.is_empty()).then(|| Arc::new(effects));
        Self { ticket, payload: payload.filter(|_| effects.is_some()), effects }
    }

    /// Returns a job that never started to the front of its queue.
    pub fn unstarted(ticket: Ticket) -> Self {
        Self::new(Some(ticket), Effects::moving_to(Destination::QueueFront), None)
    }

    pub fn token(&self) -> Option<u64> {
        self.ticket.map(|ticket| ticket.token)
    }

    /// The size of a job that never started is not known, but the buffer that had it is bounded.
    fn bytes_moved(&self) -> usize {
        let Some(destination) = self.effects.as_ref().and_then(|effects| effects.destination.as_ref()) else {
            return 0;
        };
        let (_, _, entry, _) = arguments(Some(destination));
        entry.len().max(self.payload.as_ref().map_or(0, |payload| payload.len()))
    }

    /// The ticket of a job that goes back to its queue.
    pub fn requeued(&self) -> Option<Ticket> {
        self.ticket.filter(|_| self.effects.as_ref().is_some_and(|effects| effects.requeues()))
    }
}

impl WorkingSet {
    /// Applies the settlements that have effects. `None` if the epoch is closed.
    pub(super) fn settle(&self, redis: &mut Socket, settlements: &[Settlement]) -> RedisResult<Option<Settled>> {
        let mut with_effects: Vec<_> = settlements.iter().filter(|settlement| settlement.effects.is_some()).collect();
        // Each requeue goes ahead of the one before it, so the newest job must go first. The others keep their order.
        with_effects.sort_by_key(|settlement| settlement.requeued().map(|ticket| std::cmp::Reverse(ticket.token)));

        let (mut settled, mut rest) = (Settled::default(), with_effects.as_slice());
        while !rest.is_empty() {
            let (part, later) = rest.split_at(fitting_one_script(rest));
            let Some((refused, effect_error, changed, pushed_to)) = self.settle_part(redis, part)? else {
                return Ok(None);
            };
            for (position, error) in refused {
                settled.refused.extend(part.get(position).and_then(|settlement| settlement.token()));
                settled.errors.insert(error);
            }
            settled.errors.extend(effect_error);
            settled.changed_queues.extend(changed.iter().filter_map(|name| self.queues.id(name)));
            settled.pushed_to.extend(pushed_to.iter().filter_map(|name| self.queues.id(name)));
            rest = later;
        }
        Ok(Some(settled))
    }

    fn settle_part(&self, redis: &mut Socket, part: &[&Settlement]) -> RedisResult<Option<SettleReply>> {
        let settlements = Argument::list(part.iter().filter_map(|settlement| {
            let Effects { destination, others, thread_time, .. } = settlement.effects.as_deref()?;
            let (destination, score, entry, entry_end) = arguments(destination.as_ref());
            Some(args! {
                field: settlement.ticket.map(|ticket| self.field(ticket)), destination, score, entry, entry_end,
                microseconds: thread_time.unwrap_or_default().as_micros() as u64,
                effects: Argument::list(others.iter().map(Effect::argument)),
            })
        }));
        let queues: BTreeSet<_> =
            part.iter().filter_map(|settlement| Some(self.queues.key(settlement.requeued()?.queue))).collect();
        let other_keys = vec![Argument::list(queues), Argument::list(keys::signs_of_waiting(&self.owner))];
        let (dead_since, dead_last_rank) = self.dead_set.arguments();
        let arguments = args! {
            working: &self.key, epoch: self.epoch, owner: &self.owner, rules: &*self.rules, dead_since, dead_last_rank,
            settlements, other_keys: Argument::List(other_keys),
        };
        scripts::working_set::SETTLE.invoke(redis, &arguments)
    }

    /// A plain ack needs no script, and one HDEL for many costs Redis far less.
    pub(super) fn add_plain_acks(&self, pipe: &mut redis::Pipeline, settlements: &[Settlement]) {
        let plain = settlements.iter().filter(|settlement| settlement.effects.is_none());
        let mut field = String::new();
        for (index, ticket) in plain.filter_map(|settlement| settlement.ticket).enumerate() {
            if index == 0 {
                pipe.cmd("HDEL").arg(&self.key);
            }
            pipe.arg(ticket.field(&self.queues, &mut field));
            if ticket.strikes > 0 {
                pipe.arg(format!("started:{}", ticket.token));
            }
        }
    }
}

type SettleReply = (Vec<(usize, String)>, Option<String>, Vec<String>, Vec<String>);

/// How many of the first settlements one script may apply; never none.
fn fitting_one_script(settlements: &[&Settlement]) -> usize {
    let (mut steps, mut groups) = (0, BTreeSet::new());
    let with_effects = settlements.iter().filter_map(|settlement| Some((settlement, settlement.effects.as_deref()?)));
    let fitting = with_effects.take_while(|(settlement, effects)| {
        let had_room = steps < STEPS_PER_SCRIPT;
        let unshared =
            effects.others.iter().filter(|effect| effect.group.as_ref().is_none_or(|group| groups.insert(group)));
        steps += 1 + unshared.map(|effect| effect.steps).sum::<usize>() + settlement.bytes_moved() / BYTES_PER_STEP;
        had_room
    });
    fitting.count()
}

/// The destination's name, score, entry and the entry's end, as `settle.lua` reads them.
fn arguments(destination: Option<&Destination>) -> (&'static str, f64, &[u8], &[u8]) {
    match destination {
        Some(Destination::Retry(at, entry)) => ("retry", *at, entry, b""),
        Some(Destination::Schedule(at, entry)) => ("schedule", *at, entry, b""),
        Some(Destination::Dead(at, entry)) => ("dead", *at, entry, b""),
        Some(Destination::DeadUnread(at, start, end)) => ("dead_unread", *at, start, end),
        Some(Destination::QueueFront) => ("front", 0.0, b"", b""),
        Some(Destination::QueueBack) => ("back", 0.0, b"", b""),
        Some(Destination::QueueFrontWithStrike) => ("strike", 0.0, b"", b""),
        Some(Destination::Other(kind, score, entry)) => (kind, *score, entry, b""),
        None => ("", 0.0, b"", b""),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Part;
    use super::*;

    #[test]
    fn one_script_moves_about_a_megabyte() {
        let fitting = |bytes| {
            let retry = Settlement::new(None, Effects::moving_to(Destination::Retry(1.0, vec![0; bytes])), None);
            fitting_one_script(&[&retry; 100])
        };
        assert_eq!([200, 400_000, 5_000_000].map(fitting), [100, 3, 1]);
    }

    #[test]
    fn the_effects_of_one_group_cost_their_steps_once() {
        let fitting = |groups: u8| {
            let effect = |job| Effect { steps: 49, group: Some(vec![job % groups]), ..Effect::default() };
            let all = Vec::from_iter((0..100).map(|job| Settlement::new(None, Part::Effect(effect(job)).into(), None)));
            fitting_one_script(&Vec::from_iter(&all))
        };
        assert_eq!([2, 100].map(fitting), [100, 10]);
    }
}
