//! The folder with one Redis's unsent jobs, which several processes may share.
//!
//! A file belongs to the process that has its lock. These are POSIX record locks: unlike `flock`, a forked child does
//! not inherit them, so they end exactly when their process does. They also end when that process closes any descriptor
//! of the file, so it must never open one of its own files again.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use super::backlog::UnsentJob;
use super::format::{self, Contents, HEADER};
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::features::telemetry::unsent::MOST_BYTES;

const SUFFIX: &str = ".jobs";
/// No file that we write comes near this.
const LARGEST_FILE: u64 = 4 * MOST_BYTES as u64;

pub(super) struct SpoolFile {
    file: File,
    /// Some of its lines could not be read.
    pub is_damaged: bool,
}

impl SpoolFile {
    /// False once the file has been deleted.
    pub fn exists(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }

    /// The push raises if this fails, so none of its jobs may stay for another process to send.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        self.file.write_all(lines).and_then(|()| self.file.sync_data()).inspect_err(|_| _ = self.file.set_len(length))
    }
}

pub(super) struct Spool {
    folder: PathBuf,
    /// Files that must not be taken up again.
    left_alone: HashSet<String>,
    /// Files that could not be read and have been reported. They are tried again at each look.
    failing: HashSet<String>,
    /// What is left of the look through the folder that is under way, oldest first.
    unseen: VecDeque<String>,
    /// A folder that stays unreadable is reported once.
    is_unreadable: bool,
    diagnostics: Arc<Diagnostics>,
}

impl Spool {
    pub fn new(folder: PathBuf, diagnostics: &Arc<Diagnostics>) -> Self {
        Self {
            folder,
            left_alone: HashSet::new(),
            failing: HashSet::new(),
            unseen: VecDeque::new(),
            is_unreadable: false,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// The file gets its name only once it is locked, so no other process can take it for an orphan.
    pub fn create(&self, name: &str, lines: &[u8]) -> io::Result<SpoolFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.make_private()?;
        let (draft, path) = (self.folder.join(format!("{name}.new")), self.path(name));
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&draft)?;
        let mut file = SpoolFile { file, is_damaged: false };
        let mut publish = || {
            fcntl_lock(&file.file, FlockOperation::NonBlockingLockExclusive)?;
            file.append(HEADER)?;
            fs::rename(&draft, &path)?;
            File::open(&self.folder)?.sync_all()?;
            file.append(lines)
        };
        publish().inspect_err(|_| _ = [&draft, &path].map(fs::remove_file))?;
        Ok(file)
    }

    /// For a file whose jobs are sent. False if it is still there.
    pub fn remove(&mut self, name: &str, file: SpoolFile) -> bool {
        let path = self.path(name);
        let removal =
            if file.is_damaged { fs::rename(&path, path.with_extension("damaged")) } else { fs::remove_file(&path) };
        let failure = removal.err().filter(|error| error.kind() != ErrorKind::NotFound);
        failure.inspect(|error| self.leave_alone(name, &format!("is sent, but cannot be removed: {error}"))).is_none()
    }

    /// Starts a look through the folder, unless one is under way.
    pub fn look(&mut self) {
        if self.unseen.is_empty() {
            self.unseen = self.names().into();
        }
    }

    pub fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Goes on to the next file that no process has locked. The look ends at one whose jobs `has_room` refuses.
    pub fn next_orphan(
        &mut self,
        is_held: impl Fn(&str) -> bool,
        has_room: impl FnOnce(&[UnsentJob]) -> bool,
    ) -> Option<(String, SpoolFile, Vec<UnsentJob>)> {
        while let Some(name) = self.unseen.pop_front() {
            if is_held(&name) || self.left_alone.contains(&name) {
                continue;
            }
            match self.claim(&name) {
                // One writer's files go to one process, which keeps them in order.
                Ok(None) => self.skip_writer_of(&name),
                Ok(Some((file, contents))) => {
                    if !has_room(&contents.jobs) {
                        break;
                    }
                    self.failing.remove(&name);
                    self.diagnostics.report(self.news_of(&name, &contents));
                    return Some((name, file, contents.jobs));
                }
                Err(error) => self.note_unreadable(name, &error),
            }
        }
        self.unseen.clear();
        None
    }

    fn skip_writer_of(&mut self, name: &str) {
        let Some((writer, _)) = name.rsplit_once('-') else { return };
        while self.unseen.front().and_then(|next| next.rsplit_once('-')).is_some_and(|(next, _)| next == writer) {
            self.unseen.pop_front();
        }
    }

    /// What is wrong with a file's contents stays so, but the system's errors can pass.
    fn note_unreadable(&mut self, name: String, error: &io::Error) {
        let Some(errno) = Errno::from_io_error(error) else {
            return self.leave_alone(&name, &format!("is left as it is: {error}"));
        };
        if [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOLCK].contains(&errno) {
            // The process lacks something, so every later file would fail too, or get ahead of this one.
            self.unseen.clear();
        }
        let message = format!("{} cannot be read, and is tried again: {error}", self.path(&name).display());
        if self.failing.insert(name) {
            self.diagnostics.report(Event::Error(message));
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}{SUFFIX}"))
    }

    /// This fails on another user's folder, whose files could be anyone's.
    fn make_private(&self) -> io::Result<()> {
        fs::set_permissions(&self.folder, Permissions::from_mode(0o700))
    }

    fn names(&mut self) -> Vec<String> {
        let listing = self.list().or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(error),
        });
        if let (false, Err(error)) = (std::mem::replace(&mut self.is_unreadable, listing.is_err()), &listing) {
            let message = format!("reliable_push cannot use {}: {error}", self.folder.display());
            self.diagnostics.report(Event::Error(message));
        }
        listing.unwrap_or_default()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let files =
            fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_file()));
        let mut names: Vec<_> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(SUFFIX)?.to_owned())).collect();
        names.sort();
        if !names.is_empty() {
            self.make_private()?;
        }
        Ok(names)
    }

    /// `None` if the file is another process's, or that process has just finished with it.
    fn claim(&self, name: &str) -> io::Result<Option<(SpoolFile, Contents)>> {
        let file = match OpenOptions::new().read(true).write(true).open(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => return Ok(None),
            locked => locked?,
        }
        if file.metadata()?.len() > LARGEST_FILE {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::new();
        (&file).read_to_end(&mut bytes)?;
        let contents = format::read(&bytes).ok_or_else(|| io::Error::other("this version does not know its format"))?;
        let file = SpoolFile { file, is_damaged: contents.damaged > 0 };
        Ok(file.exists().then_some((file, contents)))
    }

    fn news_of(&self, name: &str, contents: &Contents) -> Event {
        let found = format!("Found {} unsent jobs in {}", contents.jobs.len(), self.path(name).display());
        match contents {
            Contents { damaged: 0, is_torn: false, .. } => Event::Info(found),
            Contents { damaged: 0, .. } => Event::Warn(format!("{found}, and part of a push that never returned")),
            Contents { damaged, .. } => {
                Event::Error(format!("{found}, and {damaged} damaged lines. The file will be kept as {name}.damaged"))
            }
        }
    }

    fn leave_alone(&mut self, name: &str, why: &str) {
        self.left_alone.insert(name.to_owned());
        self.diagnostics.report(Event::Error(format!("{} {why}", self.path(name).display())));
    }
}
