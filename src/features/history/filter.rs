//! Copies what a record keeps of a job, which is never a secret. `lua/filter.lua` does the same inside Redis.

use foldhash::HashSet;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::features::encryption;

pub(super) const FILTERED: &str = "[FILTERED]";
/// Fields that name the job, and are kept whatever the filter says.
const NAMES: [&str; 8] = ["class", "wrapped", "jid", "job_id", "queue", "tags", "oxide_batch", "traceparent"];
pub(super) const LONGEST_TEXT: usize = 200;
/// Of the arguments, and again of all other fields. What is past it is left out.
const MOST_BYTES: usize = 1024;
const DEEPEST: usize = 8;
/// JSON's own limit in Ruby. What is deeper counts as a secret.
const DEEPEST_SEARCHED: usize = 100;
const LEFT_OUT: &str = "\"…\"";

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Filter {
    /// A value is filtered if its key, in lower case, contains one of these.
    words: Vec<String>,
    /// Fields that say nothing of a job's work.
    skipped: HashSet<String>,
    /// The Active Job classes that log their arguments. Only Lua needs these; a worker asks the class itself.
    open_classes: Vec<String>,
    /// The classes with `encrypt`, which a producer that lacks them pushes in clear. These too are only for Lua.
    #[serde(default)]
    secret_classes: Vec<String>,
}

/// A job as it is kept.
#[derive(Default)]
pub(super) struct Kept<'a> {
    /// The members of a JSON object, each followed by a comma.
    pub members: String,
    /// The JSON of each value that was filtered, which is not all if some were left out.
    secrets: Vec<&'a RawValue>,
    pub is_encrypted: bool,
    pub has_failed_before: bool,
    /// The semaphore of an ordered job's line, after a `|`. Its wait list does not name that one.
    pub line: &'a str,
    /// The length of `members` past which values are left out.
    limit: usize,
    /// Nothing is left out.
    is_whole: bool,
}

impl Filter {
    /// `None` unless the payload is a JSON object.
    pub fn keep<'a>(&self, payload: &'a str, hides_arguments: bool) -> Option<Kept<'a>> {
        self.copy(payload, hides_arguments, false)
    }

    /// The JSON of each value that is filtered, also in the parts that a record leaves out.
    pub fn secrets<'a>(&self, payload: &'a str, hides_arguments: bool) -> Vec<&'a RawValue> {
        self.copy(payload, hides_arguments, true).unwrap_or_default().secrets
    }

    fn copy<'a>(&self, payload: &'a str, hides_arguments: bool, is_whole: bool) -> Option<Kept<'a>> {
        let fields = members(payload)?;
        let is_set = |name| field(&fields, name).is_some_and(|value| !["false", "null"].contains(&value.get()));
        let (is_encrypted, has_failed_before) = (is_set("encrypt"), is_set("retry_count"));
        let members = String::with_capacity(160);
        let mut kept =
            Kept { members, is_encrypted, has_failed_before, is_whole, limit: MOST_BYTES, ..Kept::default() };
        self.add_fields(&mut kept, &fields);
        kept.line =
            field(&fields, "oxide_order").and_then(|mark| unquoted(mark).split(" ~").nth(1)).unwrap_or_default();

        let arguments = field(&fields, "args").and_then(items).unwrap_or_default();
        let active_job = arguments.first().filter(|_| is_set("wrapped")).and_then(|data| self::members(data.get()));
        kept.members += "\"args\":";
        if let Some(data) = active_job {
            kept.has_failed_before |= field(&data, "executions").is_some_and(|count| count.get() != "0");
            kept.members += "[{";
            self.add_fields(&mut kept, &data);
            kept.members += "\"arguments\":";
            let arguments = field(&data, "arguments").and_then(items).unwrap_or_default();
            self.add_arguments(&mut kept, &arguments, if hides_arguments || is_encrypted { 0 } else { usize::MAX });
            kept.members += "}]";
        } else {
            let shown = if hides_arguments { 0 } else { arguments.len().saturating_sub(is_encrypted.into()) };
            self.add_arguments(&mut kept, &arguments, shown);
        }
        kept.members.push(',');
        Some(kept)
    }

    fn add_fields<'a>(&self, kept: &mut Kept<'a>, fields: &[(&'a RawValue, &'a RawValue)]) {
        for (key, value) in fields {
            let name = unquoted(key);
            let is_wanted = || !(self.skipped.contains(name) || name.starts_with("oxide_"));
            if NAMES.contains(&name) {
                let limit = std::mem::replace(&mut kept.limit, kept.members.len() + MOST_BYTES);
                kept.members.extend([key.get(), ":"]);
                self.add_value(kept, value, 0);
                kept.limit = limit;
            } else if !["args", "arguments"].contains(&name) && is_wanted() && kept.has_room() {
                self.add_member(kept, key, value, 0);
            } else {
                continue;
            }
            kept.members.push(',');
        }
    }

    fn add_arguments<'a>(&self, kept: &mut Kept<'a>, arguments: &[&'a RawValue], shown: usize) {
        kept.limit = kept.members.len() + MOST_BYTES;
        kept.add_all(['[', ']'], arguments.iter().enumerate(), |kept, (position, argument)| {
            if position < shown { self.add_value(kept, argument, 0) } else { kept.add_secret(argument) }
        });
    }

    fn add_member<'a>(&self, kept: &mut Kept<'a>, key: &RawValue, value: &'a RawValue, depth: usize) {
        kept.add_text(key);
        kept.members.push(':');
        if self.hides(key) { kept.add_secret(value) } else { self.add_value(kept, value, depth) }
    }

    fn add_value<'a>(&self, kept: &mut Kept<'a>, value: &'a RawValue, depth: usize) {
        match value.get().as_bytes().first() {
            Some(b'{' | b'[') if depth >= DEEPEST_SEARCHED => kept.add_secret(value),
            Some(b'{' | b'[') if depth >= DEEPEST && !kept.is_whole => kept.members += LEFT_OUT,
            Some(b'{') => kept.add_all(['{', '}'], members(value.get()).unwrap_or_default(), |kept, (key, value)| {
                self.add_member(kept, key, value, depth + 1);
            }),
            Some(b'[') => {
                let items = items(value).unwrap_or_default();
                let is_secret_pair =
                    matches!(items[..], [name, _] if symbol(name).is_some_and(|name| self.hides(name)));
                kept.add_all(['[', ']'], items.into_iter().enumerate(), |kept, (position, item)| {
                    if is_secret_pair && position == 1 {
                        kept.add_secret(item)
                    } else {
                        self.add_value(kept, item, depth + 1)
                    }
                });
            }
            Some(b'"') if unquoted(value).starts_with(encryption::PREFIX) => kept.add_secret(value),
            _ => kept.add_text(value),
        }
    }

    fn hides(&self, key: &RawValue) -> bool {
        if self.words.is_empty() || unquoted(key).starts_with("_aj_") {
            return false;
        }
        let name = serde_json::from_str::<String>(key.get()).map(|name| name.to_lowercase());
        name.map_or(true, |name| self.words.iter().any(|word| name.contains(word)))
    }
}

impl<'a> Kept<'a> {
    fn has_room(&self) -> bool {
        self.is_whole || self.members.len() < self.limit
    }

    fn add_all<T>(&mut self, marks: [char; 2], all: impl IntoIterator<Item = T>, mut add: impl FnMut(&mut Self, T)) {
        self.members.push(marks[0]);
        for (position, each) in all.into_iter().enumerate() {
            self.members += if position > 0 { "," } else { "" };
            if !self.has_room() {
                self.members.extend([LEFT_OUT, if marks[0] == '{' { ":null" } else { "" }]);
                break;
            }
            add(self, each);
        }
        self.members.push(marks[1]);
    }

    fn add_text(&mut self, value: &RawValue) {
        if value.get().len() <= LONGEST_TEXT {
            return self.members.push_str(value.get());
        }
        let text = serde_json::from_str::<String>(value.get()).map(|text| shortened(&text));
        self.members += &text.and_then(|text| serde_json::to_string(&text)).unwrap_or_else(|_| LEFT_OUT.to_owned());
    }

    fn add_secret(&mut self, value: &'a RawValue) {
        self.secrets.push(value);
        self.members.extend(["\"", FILTERED, "\""]);
    }
}

pub(super) fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT)])
    }
}

/// Sidekiq 8 writes `Current`'s attributes as pairs, with each name a Symbol in Active Job's form.
fn symbol(value: &RawValue) -> Option<&RawValue> {
    let members = members(value.get())?;
    field(&members, "_aj_serialized").and(field(&members, "value"))
}

fn unquoted(text: &RawValue) -> &str {
    let text = text.get();
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

fn field<'a>(fields: &[(&RawValue, &'a RawValue)], name: &str) -> Option<&'a RawValue> {
    fields.iter().rev().find(|(key, _)| unquoted(key) == name).map(|(_, value)| *value)
}

fn items(list: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(list.get()).ok()
}

/// In their order, and with nothing decoded, so that a large integer stays exact.
fn members(object: &str) -> Option<Vec<(&RawValue, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(&'de RawValue, &'de RawValue)>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::with_capacity(12);
            while let Some(member) = map.next_entry()? {
                members.push(member);
            }
            Ok(members)
        }
    }
    object
        .starts_with(['{', ' ', '\n'])
        .then(|| serde_json::Deserializer::from_str(object).deserialize_map(Members).ok())?
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kept(job: &Value, hides_arguments: bool) -> Value {
        let filter =
            Filter { words: vec!["passw".into()], skipped: HashSet::from_iter(["retry".into()]), ..Filter::default() };
        let members = filter.keep(&format!("{job:#}"), hides_arguments).unwrap().members;
        assert!(!members.contains(['\n', '\t']) && members.len() < 3 * MOST_BYTES, "{members}");
        serde_json::from_str(&format!("{{{}}}", members.trim_end_matches(','))).unwrap()
    }

    #[test]
    fn no_secret_is_kept() {
        let pair = |value| json!([[{"_aj_serialized": "S", "value": "password"}, value]]);
        let job = json!({"jid": "j", "retry": 1, "oxide_lock": "l", "cattr": pair("s"), "tenant": 7,
                         "args": [1, {"a": [{"PassWord": {"b": "s"}}]}, "oxide:encrypted:v1:s"]});
        let arguments = json!([1, {"a": [{"PassWord": FILTERED}]}, FILTERED]);
        assert_eq!(kept(&job, false), json!({"jid": "j", "cattr": pair(FILTERED), "tenant": 7, "args": arguments}));
        assert_eq!(kept(&json!({"encrypt": true, "args": [1, "s"]}), false)["args"], json!([1, FILTERED]));

        let active_job = json!({"wrapped": "A", "args": [{"job_id": "i", "oxide_encrypted": "s", "arguments": ["s"]}]});
        assert_eq!(kept(&active_job, true)["args"], json!([{"job_id": "i", "arguments": [FILTERED]}]));
    }

    #[test]
    fn a_large_job_is_cut_but_keeps_its_names() {
        let deep = (0..50).fold(json!(1), |inner, _| json!([inner]));
        let wide = Value::from_iter((0..999).map(|key| (key.to_string(), 1)));
        let job = json!({"args": ["é".repeat(9999), deep, wide, vec![1; 9999]], "context": vec![1; 9999], "jid": "j"});
        let kept = kept(&job, false);
        assert_eq!((&kept["jid"], &kept["args"][0]), (&json!("j"), &json!("é".repeat(100) + "…")));
    }
}
