//! A segment is some thousand records, in two keys. One has the index of their ids. The other has the index of their
//! terms, and then their lines, deflated. A shelf lists a label for each segment, oldest first.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::index::{self, Kind, Shape};

/// No segment is nearly so large, so this only bounds what a damaged one can cost.
const LARGEST_UNPACKED: u64 = 64 << 20;
/// What Redis spends on a key beside its value, with half of a label.
const KEY_OVERHEAD: usize = 160;

pub(super) struct Packed {
    pub ids: Vec<u8>,
    pub body: Vec<u8>,
    /// Its label without the number, which Redis gives it.
    pub label: String,
}

/// `<number> <bytes of the body> <bytes of the ids> <count and slack of the ids> <count and slack of the terms>`
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Label {
    pub number: usize,
    pub ids: Shape,
    pub terms: Shape,
}

impl Label {
    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<usize> = text.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [number, _, _, ids, ids_slack, terms, terms_slack, ..] = numbers[..] else { return None };
        Some(Self {
            number,
            ids: Shape { count: ids, slack: ids_slack },
            terms: Shape { count: terms, slack: terms_slack },
        })
    }

    /// The lines in the segment's body. A damaged one gives what can be read.
    pub fn unpack(self, body: &[u8]) -> Vec<u8> {
        let (mut lines, deflated) = (Vec::new(), body.get(self.terms.count * 4..).unwrap_or_default());
        let _ = DeflateDecoder::new(deflated).take(LARGEST_UNPACKED).read_to_end(&mut lines);
        lines
    }
}

pub(super) fn pack(lines: &[u8]) -> io::Result<Packed> {
    let (mut ids, mut terms) = (Vec::new(), Vec::new());
    for line in lines.split(|byte| *byte == b'\n') {
        index::visit(line, |kind, value| {
            if kind == Kind::Id { &mut ids } else { &mut terms }.push(index::fingerprint(value))
        });
    }
    let ((ids_shape, ids), (terms_shape, terms)) = (index::build(ids), index::build(terms));
    let mut body = DeflateEncoder::new(terms, Compression::fast());
    body.write_all(lines)?;
    let body = body.finish()?;
    let numbers = [cost(&body), cost(&ids), ids_shape.count, ids_shape.slack, terms_shape.count, terms_shape.slack];
    Ok(Packed { ids, body, label: numbers.map(|number| number.to_string()).join(" ") })
}

/// Redis's allocator has four sizes for each power of two.
fn cost(value: &[u8]) -> usize {
    let length = value.len() + 32;
    length.next_multiple_of(length.next_power_of_two() / 8) + KEY_OVERHEAD
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_small_job_takes_under_60_bytes_and_is_read_back() {
        let mut random = StdRng::seed_from_u64(1);
        let line = |job: u64| {
            let jid = random.random::<u128>() >> 32;
            let job_json =
                format!(r#"{{"class":"Charge","jid":"{jid:024x}","queue":"default","args":["order-{job}"]}}"#);
            format!(
                "succeeded\t{}\t{}\thost:1:abcdef\t{{}}\t{job_json}\n",
                1_800_000_000_000 + job * 7,
                job * 7919 % 9000
            )
        };
        let lines: String = (1..=2000).map(line).collect();
        let packed = pack(lines.as_bytes()).unwrap();
        let label = Label::parse(&format!("5 {}", packed.label)).unwrap();
        assert_eq!((label.number, label.ids.count, label.unpack(&packed.body) == lines.as_bytes()), (5, 2000, true));
        assert!(cost(&packed.body) + cost(&packed.ids) < 2000 * 60 && label.terms.slack < 150, "{}", packed.label);
    }
}
