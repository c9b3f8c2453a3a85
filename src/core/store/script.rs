//! Calls a Lua script with named arguments. `src/build/` makes the scripts, and says how they are written.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::Duration;

use redis::{Arg, Cmd, ConnectionLike, ErrorKind, FromRedisValue, RedisError, RedisResult};
use serde::Serialize;

/// One of [`scripts`](super::scripts).
#[derive(Serialize)]
pub struct Script {
    /// Its folder and its file's stem.
    pub name: &'static str,
    /// With every file that it requires.
    pub text: &'static str,
    /// The line of the text at which each file begins, and its path.
    #[serde(skip)]
    pub(super) starts: &'static [(usize, &'static str)],
    pub(super) fields: &'static [Parameter],
    pub(super) fixed_keys: &'static [&'static str],
    #[serde(skip)]
    pub(super) loadable: OnceLock<redis::Script>,
}

/// A name, whether it may be left out, and what it takes.
#[derive(Serialize)]
pub(super) struct Parameter(pub &'static str, pub bool, pub Shape);

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Shape {
    Value,
    Key,
    Declared,
    List(&'static Shape),
    Record(&'static [Parameter]),
}

/// What a caller gives for one name. [`args!`](crate::args) makes these.
#[allow(missing_docs, reason = "each is its type")]
pub enum Argument<'a> {
    Absent,
    Bytes(Cow<'a, [u8]>),
    Integer(i128),
    Float(f64),
    List(Vec<Self>),
    Record(Vec<(&'static str, Self)>),
}

/// A script's arguments, or a record in one of its lists, as in `args! { owner, lease: 30_000 }`.
#[macro_export]
macro_rules! args {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($($name:ident $(: $value:expr)?),* $(,)?) => {
        $crate::core::store::Argument::Record(vec![$((stringify!($name), $crate::args!(@value $name $($value)?).into())),*])
    };
}

impl Script {
    /// Runs it, and first loads it if Redis does not know it.
    pub fn invoke<T: FromRedisValue>(&self, redis: &mut dyn ConnectionLike, arguments: &Argument) -> RedisResult<T> {
        let call = self.prepare(arguments)?;
        let reply = match call.query(redis) {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                self.loadable().load(redis).and_then(|_| call.query(redis))
            }
            reply => reply,
        };
        reply.map_err(|error| self.located(error))
    }

    /// The call, for a pipeline. Its error should go through [`Self::located`].
    pub(crate) fn prepare(&self, arguments: &Argument) -> RedisResult<Cmd> {
        let mut call = Call::default();
        call.add(&Shape::Record(self.fields), "its arguments", arguments)
            .map_err(|fault| (ErrorKind::Client, "A script was called wrongly", format!("{} {fault}", self.name)))?;
        let mut command = redis::cmd("EVALSHA");
        command.arg(self.loadable().get_hash()).arg(call.keys.len() + self.fixed_keys.len() + call.declared.len());
        command.arg(call.keys).arg(self.fixed_keys).arg(call.declared);
        for value in call.values.args_iter() {
            if let Arg::Simple(bytes) = value {
                command.arg(bytes);
            }
        }
        Ok(command)
    }

    fn loadable(&self) -> &redis::Script {
        self.loadable.get_or_init(|| redis::Script::new(self.text))
    }

    pub(crate) fn located(&self, error: RedisError) -> RedisError {
        let (Some(code), Some(detail)) = (error.code(), error.detail()) else { return error };
        // Only the parser can make an error that counts as the server's own.
        let reply = redis::parse_redis_value(format!("-{code} {}\r\n", self.locate(detail)).as_bytes());
        reply.ok().and_then(|reply| reply.extract_error().err()).unwrap_or(error)
    }

    /// Redis's error names a line of the whole text, which no file has. This names the file and its line instead.
    pub fn locate(&self, message: &str) -> String {
        let mut parts = message.split("user_script:");
        let mut located = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start().trim_start_matches(|letter: char| letter.is_ascii_digit());
            let line: usize = part[..part.len() - rest.len()].trim().parse().unwrap_or_default();
            located += &match self.starts.iter().rfind(|(start, _)| *start <= line) {
                Some((start, path)) => format!("{path}:{}{rest}", line - start + 1),
                None => format!("{}:{part}", self.name),
            };
        }
        located
    }
}

/// Arguments in the order in which a script reads them. `lib/sidekiq/oxide/core/redis_script.rb` does the same for Ruby.
///
/// The redis crate's own `ScriptInvocation` allocates for each value, and one settlement script has thousands.
#[derive(Default)]
struct Call<'a> {
    keys: Vec<&'a [u8]>,
    declared: Vec<&'a [u8]>,
    values: Cmd,
}

impl<'a> Call<'a> {
    fn add(&mut self, shape: &Shape, name: &str, given: &'a Argument) -> Result<(), String> {
        match (shape, given) {
            (Shape::Value, Argument::Bytes(bytes)) => _ = self.values.arg(&**bytes),
            (Shape::Value, Argument::Integer(number)) => _ = self.values.arg(number),
            (Shape::Value, Argument::Float(number)) => _ = self.values.arg(number),
            (Shape::Key, Argument::Bytes(bytes)) => self.keys.push(bytes),
            (Shape::Declared, Argument::Bytes(bytes)) => self.declared.push(bytes),
            (Shape::Declared, Argument::List(keys)) => keys.iter().try_for_each(|key| self.add(shape, name, key))?,
            (Shape::List(shape), Argument::List(items)) => {
                self.values.arg(items.len());
                items.iter().try_for_each(|item| self.add(shape, name, item))?;
            }
            (Shape::Record(fields), Argument::Record(values)) => self.add_record(fields, values)?,
            _ => return Err(format!("takes another type for `{name}`")),
        }
        Ok(())
    }

    fn add_record(&mut self, fields: &[Parameter], values: &'a [(&str, Argument)]) -> Result<(), String> {
        if let Some((name, _)) = values.iter().find(|(name, _)| fields.iter().all(|field| field.0 != *name)) {
            return Err(format!("takes no `{name}`"));
        }
        for Parameter(name, is_optional, shape) in fields {
            match values.iter().find(|(own, _)| own == name).map_or(&Argument::Absent, |(_, value)| value) {
                Argument::Absent if !is_optional => return Err(format!("needs `{name}`")),
                Argument::Absent => _ = self.values.arg(if matches!(shape, Shape::List(_)) { "0" } else { "" }),
                value => self.add(shape, name, value)?,
            }
        }
        Ok(())
    }
}

impl<'a> Argument<'a> {
    /// Of values, or of records from [`args!`](crate::args).
    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Argument<'a> {
    fn from(bytes: &'a T) -> Self {
        Self::Bytes(Cow::Borrowed(bytes.as_ref()))
    }
}

impl<T: Into<Self>> From<Option<T>> for Argument<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

/// In milliseconds, rounded up.
impl From<Duration> for Argument<'_> {
    fn from(duration: Duration) -> Self {
        (duration.as_micros().div_ceil(1000) as u64).into()
    }
}

impl From<String> for Argument<'_> {
    fn from(text: String) -> Self {
        Self::Bytes(text.into_bytes().into())
    }
}

impl From<f64> for Argument<'_> {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl From<$type> for Argument<'_> {
            fn from(number: $type) -> Self {
                Self::Integer(number as i128)
            }
        }
    )+};
}
integers!(bool, u32, u64, usize, i64);
