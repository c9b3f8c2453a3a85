//! Reads the top level of a job's JSON without decoding, or ever re-encoding, its values.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::core::runtime::clock;

/// Where each top-level value of a JSON object stands in its bytes.
pub(crate) struct Payload<'a> {
    bytes: &'a [u8],
    fields: Vec<(String, Range<usize>)>,
}

impl<'a> Payload<'a> {
    /// `None` unless the bytes are a JSON object.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let text = masked(bytes);
        let mut json = serde_json::Deserializer::from_str(&text);
        let fields = json.deserialize_map(SpansVisitor { origin: text.as_ptr().addr() }).ok()?;
        json.end().ok()?;
        Some(Self { bytes, fields })
    }

    /// Ruby keeps the last of two equal keys, so this does too.
    pub fn span(&self, key: &str) -> Option<Range<usize>> {
        self.fields.iter().rev().find(|(name, _)| name == key).map(|(_, span)| span.clone())
    }

    pub fn raw(&self, key: &str) -> Option<&'a [u8]> {
        self.bytes.get(self.span(key)?)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(self.raw(key)?).ok()
    }

    /// A text that is shown as a name, cut to a length that any real one is within.
    pub fn name(&self, key: &str) -> Option<String> {
        self.get::<String>(key).map(|name| name.chars().take(200).collect())
    }

    /// For Active Job, the wrapped one.
    pub fn class(&self) -> Option<String> {
        self.name("wrapped").or_else(|| self.name("class"))
    }

    /// A timestamp, in seconds since the epoch.
    pub fn time(&self, key: &str) -> Option<f64> {
        clock::seconds(self.get(key)?)
    }
}

/// Ruby runs jobs whose strings are not UTF-8. Masking those bytes one for one keeps every offset.
fn masked(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
    })
}

struct SpansVisitor {
    origin: usize,
}

impl<'de> Visitor<'de> for SpansVisitor {
    type Value = Vec<(String, Range<usize>)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a job hash")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            let start = value.get().as_ptr().addr() - self.origin;
            fields.push((key, start..start + value.get().len()));
        }
        Ok(fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_around_values_that_only_ruby_accepts() {
        let payload = Payload::read(b"{\"args\":[1e400,\"a\xFFb\",\"\\udc00\"], \"jid\":\"x\",\"jid\":\"y\"}").unwrap();
        assert_eq!(payload.raw("args").unwrap(), b"[1e400,\"a\xFFb\",\"\\udc00\"]");
        assert_eq!(payload.get::<String>("jid").unwrap(), "y");
    }

    #[test]
    fn refuses_what_is_not_an_object() {
        for bytes in ["", "null", "[]", "42", "{", "{} x"] {
            assert!(Payload::read(bytes.as_bytes()).is_none(), "{bytes}");
        }
    }
}
