//! Conversions. Settings and reports cross as JSON; what crosses for every job is converted by hand.

use std::borrow::Cow;
use std::time::Duration;

use magnus::r_hash::ForEach;
use magnus::value::ReprValue;
use magnus::{Error, ExceptionClass, Fixnum, Float, Module, RHash, RModule, RString, Ruby, Value};
use oxide::core::job::{Field, Fields, Job};
use oxide::core::middleware::Exception;
use serde::{Serialize, de::DeserializeOwned};

/// An error of the named class under `Sidekiq::Oxide`.
pub fn raise(ruby: &Ruby, class: &str, message: String) -> Error {
    let oxide = ruby
        .class_object()
        .const_get::<_, RModule>("Sidekiq")
        .and_then(|sidekiq| sidekiq.const_get::<_, RModule>("Oxide"));
    oxide
        .and_then(|oxide| oxide.const_get::<_, ExceptionClass>(class))
        .map_or_else(|error| error, |class| Error::new(class, message))
}

pub fn checked<T>(ruby: &Ruby, result: oxide::core::error::Result<T>) -> Result<T, Error> {
    result.map_err(|error| {
        let class = match error {
            oxide::core::error::Error::Setting(_) => "ConfigurationError",
            oxide::core::error::Error::Redis(_) => "RedisError",
            oxide::core::error::Error::System(_) => "Error",
        };
        raise(ruby, class, error.to_string())
    })
}

pub fn from_json<T: DeserializeOwned>(ruby: &Ruby, json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| raise(ruby, "ConfigurationError", error.to_string()))
}

pub fn to_json(ruby: &Ruby, value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|error| raise(ruby, "Error", error.to_string()))
}

/// Anything negative is zero.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(f64::from(u32::MAX))).unwrap_or_default()
}

/// Bytes from Redis, as redis-client would tag them.
pub fn payload(ruby: &Ruby, bytes: &[u8]) -> Result<RString, Error> {
    let string = ruby.enc_str_new(bytes, ruby.utf8_encoding());
    if str::from_utf8(bytes).is_ok() { Ok(string) } else { string.funcall("b", ()) }
}

/// A copy of any Ruby string, with bytes that are not UTF-8 replaced.
pub fn text(string: RString) -> String {
    // SAFETY: the bytes are copied before Ruby runs again.
    String::from_utf8_lossy(unsafe { string.as_slice() }).into_owned()
}

pub fn bytes(string: RString) -> Vec<u8> {
    // SAFETY: the bytes are copied before Ruby runs again.
    unsafe { string.as_slice() }.to_vec()
}

/// An exception's class, message and backtrace.
pub type Raised = (RString, RString, RString);

pub fn exception((class, message, backtrace): Raised) -> Exception {
    Exception { class: text(class), message: text(message), backtrace: text(backtrace) }
}

/// Lends a job to `visit`, which must not call Ruby.
pub fn with_job<T>(
    hash: RHash,
    queue: RString,
    class: RString,
    ambient: Option<RHash>,
    visit: impl FnOnce(&Job) -> T + Send,
) -> Result<T, Error> {
    // SAFETY: the GVL is held and nothing allocates in Ruby until `job` is dropped, so no string changes or moves.
    let job = unsafe {
        let ambient = ambient.map(|ambient| fields(ambient)).transpose()?.unwrap_or_default();
        Job { queue: lend_text(queue), class: lend_text(class), fields: fields(hash)?, ambient }
    };
    Ok(visit(&job))
}

/// Lends a hash's entries to `visit`, which must not call Ruby.
pub fn with_fields<T>(hash: RHash, visit: impl FnOnce(&Fields) -> T + Send) -> Result<T, Error> {
    // SAFETY: the GVL is held and nothing allocates in Ruby until the fields are dropped.
    Ok(visit(&unsafe { fields(hash) }?))
}

pub fn assign(ruby: &Ruby, hash: RHash, fields: Vec<(&str, Field)>) -> Result<(), Error> {
    fields.into_iter().try_for_each(|(key, value)| match value {
        Field::Text(text) => hash.aset(key, ruby.str_new(&text)),
        Field::Number(number) => hash.aset(key, number),
        Field::Other => Ok(()),
    })
}

/// # Safety
/// Ruby must not run while the result lives.
unsafe fn fields<'a>(hash: RHash) -> Result<Fields<'a>, Error> {
    let mut fields = Vec::with_capacity(12);
    hash.foreach(|key: Value, value: Value| {
        if let Some(key) = RString::from_value(key).filter(|_| !value.is_nil()) {
            // SAFETY: by this function's contract.
            let text = RString::from_value(value).map(|text| Field::Text(unsafe { lend_text(text) }));
            let integer = || Fixnum::from_value(value).map(|integer| Field::Number(integer.to_i64() as f64));
            let float = || Float::from_value(value).map(|float| Field::Number(float.to_f64()));
            // SAFETY: by this function's contract.
            fields.push((unsafe { lend(key) }, text.or_else(integer).or_else(float).unwrap_or(Field::Other)));
        }
        Ok(ForEach::Continue)
    })?;
    Ok(Fields(fields))
}

/// # Safety
/// Ruby must not run while the result lives.
unsafe fn lend_text<'a>(string: RString) -> Cow<'a, str> {
    // SAFETY: by this function's contract.
    let bytes = unsafe { lend(string) };
    // The strict check is several times faster than the lossy one.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// # Safety
/// Ruby must not run while the result lives.
unsafe fn lend<'a>(string: RString) -> &'a [u8] {
    // SAFETY: the bytes belong to the Ruby object, not to this handle, and the contract keeps that in place.
    unsafe { &*std::ptr::from_ref(string.as_slice()) }
}
