//! Finds the segments that have a value, without reading them.
//!
//! An index is the sorted fingerprints of a segment's values, in four bytes each. They are spread evenly, so one's
//! position can be told from itself to within the index's `slack`, and a look-up reads only that much.

use std::ops::Range;

use super::record;

/// What a record is found by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Its jid, or its Active Job's id.
    Id,
    /// Its outcome, or any other value in its job.
    Term,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub count: usize,
    pub slack: usize,
}

pub(super) fn fingerprint(value: &[u8]) -> u32 {
    crc32fast::hash(value)
}

pub(super) fn build(mut fingerprints: Vec<u32>) -> (Shape, Vec<u8>) {
    fingerprints.sort_unstable();
    fingerprints.dedup();
    let count = fingerprints.len();
    let errors = fingerprints.iter().enumerate().map(|(position, each)| position.abs_diff(guess(*each, count)));
    let shape = Shape { count, slack: errors.max().unwrap_or_default() };
    (shape, fingerprints.into_iter().flat_map(u32::to_be_bytes).collect())
}

fn guess(fingerprint: u32, count: usize) -> usize {
    ((u64::from(fingerprint) * count as u64) >> 32) as usize
}

impl Shape {
    /// The bytes of the index in which the fingerprint would be.
    pub fn window(self, fingerprint: u32) -> Range<usize> {
        let middle = guess(fingerprint, self.count);
        middle.saturating_sub(self.slack) * 4..(middle + self.slack + 1).min(self.count.max(1)) * 4
    }
}

pub(super) fn is_in(window: &[u8], fingerprint: u32) -> bool {
    window.as_chunks().0.binary_search(&fingerprint.to_be_bytes()).is_ok()
}

/// Visits all that a record is found by. A GlobalID is also found by its record's own id.
pub(super) fn visit(line: &[u8], mut visit: impl FnMut(Kind, &[u8])) {
    let Some((outcome, job)) = record::parts(line) else { return };
    visit(Kind::Term, outcome);
    // An argument may be a hash with such a key too. The job's own come before any argument.
    let (mut has_jid, mut has_job_id) = (false, false);
    values(job, |key, value| {
        if key == b"jid" && !std::mem::replace(&mut has_jid, true) {
            return visit(Kind::Id, value);
        } else if key == b"job_id" && !std::mem::replace(&mut has_job_id, true) {
            visit(Kind::Id, value);
        }
        visit(Kind::Term, value);
        if let Some(path) = value.strip_prefix(b"gid://").and_then(|rest| rest.split(|byte| *byte == b'?').next()) {
            visit(Kind::Term, path.rsplit(|byte| *byte == b'/').next().unwrap_or_default());
        }
    });
}

/// Visits each string and number in some JSON, with the key that it follows at once, if any.
pub(super) fn values(json: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
    let (mut at, mut key) = (0, &json[..0]);
    while let Some(&byte) = json.get(at) {
        let start = at;
        at += 1;
        if byte == b'"' {
            let mut has_escape = false;
            while let Some(&byte) = json.get(at).filter(|byte| **byte != b'"') {
                has_escape |= byte == b'\\';
                at += if byte == b'\\' { 2 } else { 1 };
            }
            at += 1;
            let Some(text) = json.get(start + 1..at - 1) else { return };
            if json.get(at) == Some(&b':') {
                (key, at) = (text, at + 1);
                continue;
            }
            let decoded = has_escape.then(|| serde_json::from_slice::<String>(json.get(start..at)?).ok()).flatten();
            visit(key, decoded.as_ref().map_or(text, |text| text.as_bytes()));
        } else if byte == b'-' || byte.is_ascii_digit() {
            at += json[at..].iter().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
            visit(key, &json[start..at]);
        }
        key = &json[..0];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_record_is_found_by_each_of_its_values() {
        let job = r#"{"jid":"j","args":[-1.5,"a\/\"b",{"jid":"k","_aj_globalid":"gid://app/Order/12?x=/"},true]}"#;
        let mut found = Vec::new();
        visit(format!("dead\t1\t2\tw\t{{}}\t{job}").as_bytes(), |kind, value| {
            found.push(format!("{}{}", if kind == Kind::Id { "#" } else { "" }, String::from_utf8_lossy(value)));
        });
        assert_eq!(found, ["dead", "#j", "-1.5", "a/\"b", "k", "gid://app/Order/12?x=/", "12"]);
    }

    proptest! {
        #![proptest_config(crate::core::runtime::seeded_cases())]

        #[test]
        fn a_window_has_a_fingerprint_just_if_the_index_has_it(all in prop::collection::vec(any::<u32>(), 1..200), other: u32) {
            let (shape, index) = build(all.clone());
            for each in all.iter().copied().chain([other, 0, u32::MAX]) {
                prop_assert_eq!(is_in(&index[shape.window(each)], each), all.contains(&each));
            }
        }

        #[test]
        fn any_bytes_can_be_read(bytes in prop::collection::vec(prop::sample::select(b"\"\\:1-a\t{".to_vec()), 0..30)) {
            values(&bytes, |_, _| {});
        }
    }
}
