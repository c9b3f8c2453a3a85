//! Calls a Lua script with named arguments. `src/build/` makes the scripts, and says how they are written.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::Duration;

use redis::{ConnectionLike, ErrorKind, FromRedisValue, RedisError, RedisResult, ScriptInvocation, ToRedisArgs};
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
        self.prepare(arguments)?.invoke(redis).map_err(|error| self.located(error))
    }

    /// The call, for a pipeline. Its error should go through [`Self::located`].
    pub(crate) fn prepare(&self, arguments: &Argument) -> RedisResult<ScriptInvocation<'_>> {
        let mut call = self.loadable.get_or_init(|| redis::Script::new(self.text)).prepare_invoke();
        let mut declared = Vec::new();
        add(&mut call, &mut declared, &Shape::Record(self.fields), "its arguments", arguments)
            .map_err(|fault| (ErrorKind::Client, "A script was called wrongly", format!("{} {fault}", self.name)))?;
        call.key(self.fixed_keys).key(declared);
        Ok(call)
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

/// `lib/sidekiq/oxide/core/redis_script.rb` does the same for Ruby.
fn add<'a>(
    call: &mut ScriptInvocation,
    declared: &mut Vec<&'a [u8]>,
    shape: &Shape,
    name: &str,
    given: &'a Argument,
) -> Result<(), String> {
    match (shape, given) {
        (Shape::Value, Argument::Bytes(bytes)) => _ = call.arg(&**bytes),
        (Shape::Key, Argument::Bytes(bytes)) => _ = call.key(&**bytes),
        (Shape::Declared, Argument::Bytes(bytes)) => declared.push(bytes),
        (Shape::Declared, Argument::List(keys)) => {
            keys.iter().try_for_each(|key| add(call, declared, shape, name, key))?
        }
        (Shape::List(shape), Argument::List(items)) => {
            call.arg(items.len());
            items.iter().try_for_each(|item| add(call, declared, shape, name, item))?;
        }
        (Shape::Record(fields), Argument::Record(values)) => {
            if let Some((name, _)) = values.iter().find(|(name, _)| fields.iter().all(|field| field.0 != *name)) {
                return Err(format!("takes no `{name}`"));
            }
            for Parameter(name, is_optional, shape) in *fields {
                match values.iter().find(|(own, _)| own == name).map_or(&Argument::Absent, |(_, value)| value) {
                    Argument::Absent if !is_optional => return Err(format!("needs `{name}`")),
                    Argument::Absent => _ = call.arg(if matches!(shape, Shape::List(_)) { "0" } else { "" }),
                    value => add(call, declared, shape, name, value)?,
                }
            }
        }
        _ => return Err(format!("takes another type for `{name}`")),
    }
    Ok(())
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

macro_rules! as_redis_writes_it {
    ($($type:ty),+) => {$(
        impl From<$type> for Argument<'_> {
            fn from(value: $type) -> Self {
                Self::Bytes(value.to_redis_args().pop().unwrap_or_default().into())
            }
        }
    )+};
}
as_redis_writes_it!(String, bool, u32, u64, usize, i64, f64);
