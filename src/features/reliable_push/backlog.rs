//! The unsent jobs for one Redis, oldest first.
//!
//! They lie in segments. With a folder each segment is also a file, which is removed once Redis has all its jobs.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::format;
use super::spool::{Spool, SpoolFile};
use crate::core::error::{Error, Result};
use crate::core::payload::Payload;
use crate::core::push::Write;
use crate::core::runtime::clock;
use crate::features::telemetry::unsent::{MOST_BYTES, UnsentTotals};

/// A segment this large takes no more, so that files are removed even while pushes keep coming.
const SEGMENT_BYTES: usize = 1 << 20;
/// One script keeps Redis busy for no more than these.
const MOST_JOBS_AT_ONCE: usize = 500;
const MOST_BYTES_AT_ONCE: usize = 1 << 20;
/// A file stays open until it is sent, and dead processes can leave any number. Those that are taken over at a time
/// must leave descriptors for the app and the sender, and room for this process's own pushes.
const MOST_ADOPTED_FILES: usize = 16;
const ENOUGH_ADOPTED_BYTES: usize = 8 << 20;

/// One job's write, after its lock if it is unique.
#[derive(Clone)]
pub(super) struct UnsentJob(pub Arc<[Write]>);

impl UnsentJob {
    pub fn split(writes: Vec<Write>) -> Vec<Self> {
        let mut lock = None;
        let jobs = writes.into_iter().filter_map(|write| match write {
            Write::Guard(..) => {
                lock = Some(write);
                None
            }
            _ => Some(Self(lock.take().into_iter().chain([write]).collect())),
        });
        jobs.collect()
    }

    pub fn payload(&self) -> &[u8] {
        self.0.last().and_then(Write::payload).unwrap_or_default()
    }

    /// For the log, where arguments must not go.
    pub fn name(&self) -> String {
        let job = Payload::read(self.payload());
        let (class, jid) = job.map(|job| (job.class(), job.name("jid"))).unwrap_or_default();
        let [class, jid] = [&class, &jid].map(|name| name.as_deref().unwrap_or("?").escape_debug());
        format!("{class} jid={jid}")
    }
}

fn bytes_of<'a>(jobs: impl IntoIterator<Item = &'a UnsentJob>) -> usize {
    jobs.into_iter().map(|job| job.payload().len()).sum()
}

struct Segment {
    /// The writer's name and a serial number. Redis counts the segment's sent jobs under it.
    name: String,
    jobs: VecDeque<UnsentJob>,
    sent: usize,
    /// Bytes that may still be added.
    room: usize,
    file: Option<SpoolFile>,
}

/// The oldest jobs, and where they stand in their segment.
pub(super) struct Oldest {
    pub segment: String,
    pub sent_before: usize,
    pub jobs: Vec<UnsentJob>,
}

struct BacklogState {
    segments: VecDeque<Segment>,
    segments_made: u64,
    spool: Option<Spool>,
}

pub(super) struct Backlog {
    pub address: String,
    /// The sender's word on why Redis does not take the oldest job, though it answers.
    pub refusal: Mutex<Option<String>>,
    /// The sender's word that Redis took its last try, and that it is still at work.
    pub is_draining: AtomicBool,
    /// The folder may have more orphans than those that are open.
    has_unseen_files: AtomicBool,
    /// Begins with the time, so that files sort by age.
    writer: String,
    /// Held while a file is written.
    state: Mutex<BacklogState>,
    /// Jobs ever added and ever sent. Every push compares them, and must not wait for the disk to do so.
    added: AtomicU64,
    sent: AtomicU64,
    totals: Arc<UnsentTotals>,
}

impl Backlog {
    pub fn new(address: String, spool: Option<Spool>, totals: &Arc<UnsentTotals>) -> Self {
        // The thread's own generator gives the same numbers in every child of a fork.
        let unique: u64 = SmallRng::from_os_rng().random();
        Self {
            address,
            refusal: Mutex::default(),
            is_draining: AtomicBool::new(false),
            has_unseen_files: AtomicBool::new(false),
            writer: format!("{:013.0}-{unique:016x}", clock::now() * 1000.0),
            state: Mutex::new(BacklogState { segments: VecDeque::new(), segments_made: 0, spool }),
            added: AtomicU64::new(0),
            sent: AtomicU64::new(0),
            totals: Arc::clone(totals),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.has_sent(self.added.load(Ordering::SeqCst))
    }

    pub fn is_nearly_sent(&self) -> bool {
        let all_but_one_script = self.added.load(Ordering::SeqCst).saturating_sub(MOST_JOBS_AT_ONCE as u64);
        self.is_draining.load(Ordering::SeqCst)
            && !self.has_unseen_files.load(Ordering::SeqCst)
            && self.has_sent(all_but_one_script)
    }

    pub fn has_sent(&self, mark: u64) -> bool {
        self.sent.load(Ordering::SeqCst) >= mark
    }

    pub fn names(&self) -> Vec<String> {
        self.state.lock().segments.iter().flat_map(|segment| &segment.jobs).map(UnsentJob::name).collect()
    }

    /// Returns how many jobs have ever been added.
    pub fn append(&self, jobs: Vec<UnsentJob>) -> Result<u64> {
        let (count, bytes) = (jobs.len(), bytes_of(&jobs));
        let refused = |why| Error::Redis(format!("{} is unavailable, and reliable_push {why}", self.address));
        if !self.totals.reserve(count, bytes) {
            return Err(refused(format!("has no room for this push: it keeps at most {} MB", MOST_BYTES >> 20)));
        }
        let mut state = self.state.lock();
        if let Err(error) = state.append(&self.writer, jobs, bytes) {
            self.totals.free(count, bytes);
            return Err(refused(format!("cannot write to its folder: {error}")));
        }
        Ok(self.count_added(count))
    }

    /// Looks for files that no live process has locked, and takes over the first few.
    pub fn adopt_orphans(&self) {
        let mut state = self.state.lock();
        state.spool.iter_mut().for_each(Spool::look);
        self.adopt_more(&mut state);
    }

    /// They go ahead of this process's own jobs, so that those wait for the orphans that are not open yet too.
    fn adopt_more(&self, state: &mut BacklogState) {
        let BacklogState { segments, spool: Some(spool), .. } = state else { return };
        let mut adopted = segments.iter().take_while(|segment| !segment.name.starts_with(&self.writer)).count();
        let mut bytes = bytes_of(segments.iter().take(adopted).flat_map(|segment| &segment.jobs));
        while adopted < MOST_ADOPTED_FILES && bytes < ENOUGH_ADOPTED_BYTES {
            let is_held = |name: &str| segments.iter().any(|segment| segment.name == name);
            let has_room = |jobs: &[UnsentJob]| self.totals.reserve(jobs.len(), bytes_of(jobs));
            let Some((name, file, jobs)) = spool.next_orphan(is_held, has_room) else { break };
            self.count_added(jobs.len());
            bytes += bytes_of(&jobs);
            segments.insert(adopted, Segment { name, jobs: jobs.into(), sent: 0, room: 0, file: Some(file) });
            adopted += 1;
        }
        self.has_unseen_files.store(spool.has_unseen(), Ordering::SeqCst);
    }

    pub fn oldest(&self) -> Option<Oldest> {
        let state = self.state.lock();
        let segment = state.segments.front()?;
        let mut bytes = 0;
        let fits = |job: &&UnsentJob| {
            let before = bytes;
            bytes += job.payload().len();
            before < MOST_BYTES_AT_ONCE
        };
        let jobs = segment.jobs.iter().take(MOST_JOBS_AT_ONCE).take_while(fits).cloned().collect();
        // Without its unreadable lines, a file's jobs are not at the places that its writer counted.
        let suffix = if segment.file.as_ref().is_some_and(|file| file.is_damaged) { ":damaged" } else { "" };
        Some(Oldest { segment: format!("{}{suffix}", segment.name), sent_before: segment.sent, jobs })
    }

    /// Forgets the oldest jobs, which Redis now has. True if their segment is gone with them, and its file too.
    pub fn confirm(&self, sent: &[UnsentJob]) -> bool {
        let mut state = self.state.lock();
        let BacklogState { segments, spool, .. } = &mut *state;
        let Some(segment) = segments.front_mut() else { return false };
        segment.jobs.drain(..sent.len());
        segment.sent += sent.len();
        let finished = if segment.jobs.is_empty() { segments.pop_front() } else { None };
        let is_gone = finished.is_some_and(|segment| {
            spool.as_mut().zip(segment.file).is_none_or(|(spool, file)| spool.remove(&segment.name, file))
        });
        self.totals.free(sent.len(), bytes_of(sent));
        // Before these count as sent, or a new push could find nothing to wait for.
        self.adopt_more(&mut state);
        self.sent.fetch_add(sent.len() as u64, Ordering::SeqCst);
        is_gone
    }

    fn count_added(&self, jobs: usize) -> u64 {
        self.added.fetch_add(jobs as u64, Ordering::SeqCst) + jobs as u64
    }
}

impl BacklogState {
    fn append(&mut self, writer: &str, jobs: Vec<UnsentJob>, bytes: usize) -> io::Result<()> {
        let has_room = |segment: &&mut Segment| segment.room > 0 && segment.file.as_ref().is_none_or(SpoolFile::exists);
        // A large push gets a file of its own, since no process could take over one that is larger than the bound.
        if let Some(segment) = self.segments.back_mut().filter(has_room).filter(|_| bytes <= SEGMENT_BYTES) {
            // After a failed write the file's end is in doubt, so nothing more goes there.
            let room = std::mem::take(&mut segment.room);
            segment.file.as_mut().map(|file| file.append(&format::lines(&jobs))).transpose()?;
            segment.room = room.saturating_sub(bytes);
            segment.jobs.extend(jobs);
            return Ok(());
        }
        self.segments_made += 1;
        let name = format!("{writer}-{:010}", self.segments_made);
        let file = self.spool.as_ref().map(|spool| spool.create(&name, &format::lines(&jobs))).transpose()?;
        let room = SEGMENT_BYTES.saturating_sub(bytes);
        self.segments.push_back(Segment { name, jobs: jobs.into(), sent: 0, room, file });
        Ok(())
    }
}
