//! Reads what Ruby has recorded of a job's end, or of a push. Each item is an array that begins with its kind.

use magnus::{Error, RArray, RString, Ruby, StaticSymbol, TryConvert};
use oxide::Worker;
use oxide::core::middleware::Ending;
use oxide::core::outcome::Outcome;
use oxide::core::push::Write;
use oxide::core::runtime::clock;
use oxide::core::working_set::{Effects, Value};
use oxide::features::schedule::Pushed;

use crate::convert::{Raised, bytes, exception, text};

pub fn ending(ruby: &Ruby, outcome: StaticSymbol, raised: Option<Raised>) -> Result<Ending, Error> {
    let name = outcome.name()?;
    Ok(Ending { outcome: Outcome::named(name).ok_or_else(|| unknown(ruby, name))?, exception: raised.map(exception) })
}

pub fn effects(ruby: &Ruby, worker: &Worker, list: Option<RArray>) -> Result<Effects, Error> {
    let mut effects = Effects::default();
    for item in list.into_iter().flat_map(items) {
        let (kind, item) = item?;
        let values = (1..item.len() as isize).map(|index| value(item.entry(index)?));
        if !worker.add_effect(&mut effects, kind, &values.collect::<Result<Vec<_>, _>>()?) {
            return Err(unknown(ruby, kind));
        }
    }
    Ok(effects)
}

fn value(value: magnus::Value) -> Result<Value, Error> {
    Ok(match (RString::from_value(value), StaticSymbol::from_value(value)) {
        (Some(string), _) => Value::Text(bytes(string)),
        (_, Some(symbol)) => Value::Name(symbol.name()?),
        _ => Value::Number(f64::try_convert(value)?),
    })
}

pub fn writes(list: RArray) -> Result<Vec<Write>, Error> {
    let writes = items(list).map(|item| match item? {
        ("queue", item) => Ok(Write::Queue(text(item.entry(1)?), bytes(item.entry(2)?))),
        ("schedule", item) => Ok(Write::Schedule(item.entry(1)?, bytes(item.entry(2)?))),
        ("dead", item) => Ok(Write::Dead(item.entry(1)?, bytes(item.entry(2)?))),
        (kind, item) => Ok(Write::Guard(kind, text(item.entry(1)?), clock::milliseconds(item.entry(2)?))),
    });
    writes.collect()
}

/// Each entry's writes, or nil for one that was not pushed.
pub fn pushed(lists: RArray) -> Result<Pushed, Error> {
    let writes_of = |index| lists.entry::<Option<RArray>>(index)?.map(writes).transpose();
    (0..lists.len() as isize).map(writes_of).collect()
}

fn items(list: RArray) -> impl Iterator<Item = Result<(&'static str, RArray), Error>> {
    (0..list.len() as isize).map(move |index| {
        let item: RArray = list.entry(index)?;
        Ok((item.entry::<StaticSymbol>(0)?.name()?, item))
    })
}

fn unknown(ruby: &Ruby, name: &str) -> Error {
    Error::new(ruby.exception_arg_error(), format!("the extension does not know :{name} with these values"))
}
