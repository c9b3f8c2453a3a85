//! Reads what Ruby has recorded of a job's end, or of a push. Each item is an array that begins with its kind.

use magnus::{Error, RArray, Ruby, StaticSymbol};
use oxide::core::middleware::Ending;
use oxide::core::outcome::Outcome;
use oxide::core::push::Write;
use oxide::core::working_set::{Destination, Effects};
use oxide::features::batch::Progress;
use oxide::features::schedule::Pushed;
use oxide::features::unique::Lock;
use oxide::features::waiter::Notice;

use crate::convert::{Raised, bytes, duration, exception, text};

pub fn ending(ruby: &Ruby, outcome: StaticSymbol, raised: Option<Raised>) -> Result<Ending, Error> {
    let name = outcome.name()?;
    Ok(Ending { outcome: Outcome::named(name).ok_or_else(|| unknown(ruby, name))?, exception: raised.map(exception) })
}

pub fn effects(ruby: &Ruby, list: Option<RArray>) -> Result<Effects, Error> {
    let mut effects = Effects::default();
    for item in list.into_iter().flat_map(items) {
        let (kind, item) = item?;
        match kind {
            "notice" => effects.notices.push(Notice { key: text(item.entry(1)?), entry: text(item.entry(2)?) }),
            "progress" => effects.progress = Some(progress(item)?),
            "pill" => effects.pill = Some(text(item.entry(1)?)),
            "lock" => effects.lock = Some(lock(item)?),
            destination_kind => effects.destination = Some(destination(ruby, destination_kind, item)?),
        }
    }
    Ok(effects)
}

fn destination(ruby: &Ruby, kind: &str, item: RArray) -> Result<Destination, Error> {
    Ok(match kind {
        "retry" => Destination::Retry(item.entry(1)?, bytes(item.entry(2)?)),
        "schedule" => Destination::Schedule(item.entry(1)?, bytes(item.entry(2)?)),
        "dead" => Destination::Dead(item.entry(1)?, bytes(item.entry(2)?)),
        "dead_unread" => Destination::DeadUnread(item.entry(1)?, bytes(item.entry(2)?), bytes(item.entry(3)?)),
        "behind_twin" => Destination::BehindTwin(item.entry(1)?, text(item.entry(2)?)),
        "queue_back" => Destination::QueueBack,
        "wait_list" => Destination::WaitList(text(item.entry(1)?)),
        _ => return Err(unknown(ruby, kind)),
    })
}

pub fn writes(ruby: &Ruby, list: RArray) -> Result<Vec<Write>, Error> {
    let writes = items(list).map(|item| match item? {
        ("queue", item) => Ok(Write::Queue(text(item.entry(1)?), bytes(item.entry(2)?))),
        ("schedule", item) => Ok(Write::Schedule(item.entry(1)?, bytes(item.entry(2)?))),
        ("dead", item) => Ok(Write::Dead(item.entry(1)?, bytes(item.entry(2)?))),
        ("lock", item) => lock(item).map(Write::Lock),
        (kind, _) => Err(unknown(ruby, kind)),
    });
    writes.collect()
}

/// Each entry's writes, or nil for one that was not pushed.
pub fn pushed(ruby: &Ruby, lists: RArray) -> Result<Pushed, Error> {
    let writes_of = |index| lists.entry::<Option<RArray>>(index)?.map(|list| writes(ruby, list)).transpose();
    (0..lists.len() as isize).map(writes_of).collect()
}

fn progress(item: RArray) -> Result<Progress, Error> {
    let name = |index| item.entry::<StaticSymbol>(index)?.name();
    Ok(Progress { kind: name(1)?, member: text(item.entry(2)?), state: name(3)? })
}

fn lock(item: RArray) -> Result<Lock, Error> {
    Ok(Lock { name: text(item.entry(1)?), life: duration(item.entry(2)?) })
}

fn items(list: RArray) -> impl Iterator<Item = Result<(&'static str, RArray), Error>> {
    (0..list.len() as isize).map(move |index| {
        let item: RArray = list.entry(index)?;
        Ok((item.entry::<StaticSymbol>(0)?.name()?, item))
    })
}

fn unknown(ruby: &Ruby, name: &str) -> Error {
    Error::new(ruby.exception_arg_error(), format!("the core does not know :{name}"))
}
