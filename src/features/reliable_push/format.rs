//! A file of unsent jobs: a line with the format's version, then a line for each job.
//!
//! A job's line has a CRC-32 of its rest, its destination as JSON, and its payload, with tabs between them.

use serde::{Deserialize, Serialize};

use super::backlog::UnsentJob;
use crate::core::push::Write;
use crate::features::debounce::DEBOUNCE;
use crate::features::unique::LOCK;

pub(super) const HEADER: &[u8] = b"sidekiq-oxide unsent jobs 1\n";

#[derive(Default, Deserialize, Serialize)]
struct LineHead {
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    /// As text, since serde_json may change a number's last digit.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    /// Its name, and its life in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<(String, u64)>,
    /// Its mark, and the milliseconds for which it may be put off.
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce: Option<(String, u64)>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub jobs: Vec<UnsentJob>,
    /// Whole lines that cannot be read.
    pub damaged: usize,
    /// The last line was cut short. The push that was writing it never returned.
    pub is_torn: bool,
}

pub(super) fn lines(jobs: &[UnsentJob]) -> Vec<u8> {
    let mut lines = Vec::new();
    for job in jobs {
        let mut destination = LineHead::default();
        for write in job.0.iter() {
            match write {
                Write::Queue(name, _) => destination.queue = Some(name.clone()),
                Write::Schedule(at, _) | Write::Dead(at, _) => destination.at = Some(at.to_string()),
                Write::Guard(DEBOUNCE, mark, leeway) => destination.debounce = Some((mark.clone(), *leeway)),
                Write::Guard(_, name, life) => destination.lock = Some((name.clone(), *life)),
            }
        }
        let mut rest = format!("{}\t", serde_json::json!(destination)).into_bytes();
        // In JSON a line break can only be white space.
        rest.extend(job.payload().iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        lines.extend([checksum(&rest).as_bytes(), &rest, b"\n"].concat());
    }
    lines
}

/// `None` if the file has another format.
pub(super) fn read(file: &[u8]) -> Option<Contents> {
    let mut contents = Contents::default();
    for line in file.strip_prefix(HEADER)?.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(b"\n").map(job) {
            Some(Some(job)) => contents.jobs.push(job),
            Some(None) => contents.damaged += 1,
            None => contents.is_torn = true,
        }
    }
    Some(contents)
}

fn checksum(rest: &[u8]) -> String {
    format!("{:08x}\t", crc32fast::hash(rest))
}

fn job(line: &[u8]) -> Option<UnsentJob> {
    let (_, rest) = line.split_at_checked(9).filter(|(sum, rest)| *sum == checksum(rest).as_bytes())?;
    let mut parts = rest.splitn(2, |&byte| byte == b'\t');
    let LineHead { queue, at, lock, debounce } = serde_json::from_slice(parts.next()?).ok()?;
    let payload = parts.next()?.to_vec();
    let write = match queue {
        Some(queue) => Write::Queue(queue, payload),
        None => Write::Schedule(at?.parse().ok()?, payload),
    };
    let lock = lock.map(|(name, life)| Write::Guard(LOCK, name, life));
    let guard = lock.or(debounce.map(|(mark, leeway)| Write::Guard(DEBOUNCE, mark, leeway)));
    Some(UnsentJob(guard.into_iter().chain([write]).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> Vec<u8> {
        let lock = Write::Guard(LOCK, "ab:1".into(), 2000);
        let queued = Write::Queue("a\tb\n".into(), b"{\"args\":\t[\"\xFF\"]}".to_vec());
        let scheduled = Write::Schedule(1_800_000_000.123_456_7, b"{}".to_vec());
        [HEADER, &lines(&UnsentJob::split(vec![lock, queued, scheduled]))].concat()
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_lines() {
        let file = file();
        for end in HEADER.len()..=file.len() {
            let contents = read(&file[..end]).unwrap();
            let whole = file[..end].iter().rposition(|&byte| byte == b'\n').unwrap() + 1;
            assert_eq!(lines(&contents.jobs), file[HEADER.len()..whole]);
            assert_eq!((contents.damaged, contents.is_torn), (0, whole < end));
        }
    }

    #[test]
    fn no_changed_byte_goes_unnoticed() {
        for index in 0..file().len() {
            let mut file = file();
            file[index] ^= 1;
            assert!(read(&file).is_none_or(|read| read.jobs.len() < 2 && (read.damaged > 0 || read.is_torn)));
        }
    }
}
