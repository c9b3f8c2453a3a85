//! Turns a due entry into the payload that stock's client would have queued, by splicing its bytes.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::core::payload::Payload;
use crate::core::push::Write;

/// How this process moves due jobs.
#[derive(Deserialize)]
pub struct SchedulerSettings {
    /// The app has client middleware, which every due job must pass.
    through_ruby: bool,
    /// Sidekiq 8 stamps jobs with integer milliseconds, Sidekiq 7 with float seconds.
    milliseconds: bool,
    /// `Sidekiq.default_job_options`.
    defaults: Map<String, Value>,
}

impl SchedulerSettings {
    pub(crate) fn through_ruby(&self) -> bool {
        self.through_ruby
    }

    /// `None` for anything out of the ordinary, which Sidekiq's own client then pushes or refuses.
    pub(crate) fn prepare(&self, entry: &[u8], now: f64) -> Option<Write> {
        let job = Payload::read(entry).filter(is_ordinary)?;
        let queue = match job.raw("queue") {
            Some(_) => job.get::<String>("queue")?,
            None => self.defaults.get("queue")?.as_str()?.to_owned(),
        };
        let stamp = if self.milliseconds { Value::from((now * 1000.0) as u64) } else { Value::from(now) }.to_string();

        let mut added = String::new();
        let mut add_missing = |key: &str, value: &dyn Fn() -> String| {
            if job.span(key).is_none() {
                added += &format!(",{}:{}", Value::from(key), value());
            }
        };
        self.defaults.iter().for_each(|(key, value)| add_missing(key, &|| value.to_string()));
        add_missing("jid", &|| format!("\"{:024x}\"", rand::random::<u128>() >> 32));
        add_missing("created_at", &|| stamp.clone());
        add_missing("enqueued_at", &|| stamp.clone());

        let end = entry.iter().rposition(|byte| *byte == b'}')?;
        let mut payload = [&entry[..end], added.as_bytes(), b"}"].concat();
        if let Some(span) = job.span("enqueued_at") {
            payload.splice(span, stamp.into_bytes());
        }
        (!queue.is_empty()).then_some(Write::Queue(queue, payload))
    }
}

fn is_ordinary(job: &Payload) -> bool {
    let starts = |key, with: &[u8]| job.raw(key).map(|value| value.first().is_some_and(|first| with.contains(first)));
    starts("class", b"\"") == Some(true)
        && starts("args", b"[") == Some(true)
        && starts("tags", b"[") != Some(false)
        && starts("jid", b"\"") != Some(false)
        && starts("created_at", b"123456789") != Some(false)
        && (job.span("retry_for").is_none() || job.get::<u32>("retry_for").is_some_and(|span| span <= 1_000_000_000))
        && job.span("at").is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Prepared {
        queue: String,
        payload: Vec<u8>,
    }

    fn prepare(entry: &[u8], milliseconds: bool) -> Option<Prepared> {
        let defaults = json!({ "retry": true, "queue": "default" });
        let settings = json!({ "through_ruby": false, "milliseconds": milliseconds, "defaults": defaults });
        let write = serde_json::from_value::<SchedulerSettings>(settings).unwrap().prepare(entry, 1_700_000_000.5)?;
        let Write::Queue(queue, payload) = write else { panic!("a due job goes to a queue") };
        Some(Prepared { queue, payload })
    }

    #[test]
    fn only_the_top_level_stamp_changes() {
        let entry = |stamp: &str| {
            let head = b"{\"class\":\"A\",\"args\":[1.10,1e400,\"\xFF\",{\"enqueued_at\":1}],\"enqueued_at\":";
            [head, stamp.as_bytes(), br#","retry":2,"queue":"q","jid":"j","created_at":5}"#].concat()
        };
        assert_eq!(prepare(&entry("7"), true).unwrap().payload, entry("1700000000500"));
        assert_eq!(prepare(&entry("7"), false).unwrap().payload, entry("1700000000.5"));
    }

    #[test]
    fn missing_keys_get_stocks_defaults() {
        let prepared = prepare(br#"{"class":"A","args":[]} "#, true).unwrap();
        let mut job: Value = serde_json::from_slice(&prepared.payload).unwrap();
        assert_eq!(job["jid"].take().as_str().unwrap().len(), 24);
        let stamp = 1_700_000_000_500u64;
        let expected = json!({
            "class": "A", "args": [], "retry": true, "queue": "default", "jid": null,
            "created_at": stamp, "enqueued_at": stamp,
        });
        assert_eq!((prepared.queue.as_str(), job), ("default", expected));
    }

    #[test]
    fn the_unusual_is_left_to_ruby() {
        for extra in
            [r#""queue":"""#, r#""queue":7"#, r#""at":1"#, r#""jid":null"#, r#""args":{}"#, r#""retry_for":1.5"#]
        {
            assert!(prepare(format!(r#"{{"class":"A","args":[],{extra}}}"#).as_bytes(), true).is_none(), "{extra}");
        }
    }
}
