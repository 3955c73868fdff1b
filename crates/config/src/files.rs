//! The files that a configuration was made from, and whether they have changed since.
//!
//! Loading looks at the file system only through here, so that fuzz targets can keep it from doing so.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

/// How long a pipe may be without a writer.
const WRITER_PATIENCE: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };
/// How long a pipe or a device may take to come to its end.
const END_PATIENCE: Duration = Duration::from_secs(30);

/// Returns what the stand-in for the file system has to say, while a fuzz target has set one up.
macro_rules! unless_fuzzing {
    ($question:ident($path:ident)) => {
        #[cfg(feature = "fuzzing")]
        if let Some(answer) = crate::fuzzing::Shelf::ask(|shelf| shelf.$question($path)) {
            return answer;
        }
    };
}

thread_local! {
    static OPENED: RefCell<Option<Files>> = const { RefCell::new(None) };
}

/// Each path, as it was named, with the state of the file that it led to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(BTreeMap<PathBuf, Option<Stamp>>);

/// Differs once a file is written, replaced, given other permissions or reached by another link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    identity: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Files {
    /// Calls `load`, and notes each file that it has this crate read, or try to.
    pub fn read_by<T>(load: impl FnOnce() -> T) -> (T, Self) {
        OPENED.set(Some(Self::default()));
        (load(), OPENED.take().unwrap_or_default())
    }

    /// The same paths, as they are now.
    pub fn now(&self) -> Self {
        Self(self.0.keys().map(|path| (path.clone(), stamp(path))).collect())
    }

    /// Leaves out those that can't be opened any more, and tells which they are.
    pub fn forget_unreadable(&mut self) -> Vec<PathBuf> {
        let is_lost =
            |path: &PathBuf, stamp: &mut Option<_>| stamp.is_some() && File::open(path).is_err();
        self.0.extract_if(.., is_lost).map(|(path, _)| path).collect()
    }
}

/// Reads no more than `most` bytes, and waits for no pipe or device for ever.
pub(crate) fn read(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    unless_fuzzing!(read(path));
    let (file, start, mut bytes) = (open(path)?, Instant::now(), Vec::new());
    let (mut rest, late) = ((&file).take(most), |why| io::Error::new(ErrorKind::TimedOut, why));
    while start.elapsed() < END_PATIENCE {
        let ready = rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&WRITER_PATIENCE))
        })?;
        match rest.read_to_end(&mut bytes) {
            // A pipe that nobody has opened for writing reads as ended, but never polls so.
            Ok(_) if ready == 0 && bytes.is_empty() => {
                let seconds = WRITER_PATIENCE.tv_sec;
                return Err(late(format!("it is a pipe that got no writer within {seconds} s")));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            ended => return ended.map(|_| bytes),
        }
    }
    Err(late(format!("it did not end within {} s", END_PATIENCE.as_secs())))
}

/// The stamp is taken first, so that a change during the reading is seen afterwards.
fn open(path: &Path) -> io::Result<File> {
    OPENED.with_borrow_mut(|files| {
        files.as_mut().map(|files| *files.0.entry(path.to_owned()).or_insert_with(|| stamp(path)))
    });
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// The paths of all that is in `directory`, in the order of their names' bytes.
pub(crate) fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    unless_fuzzing!(list(directory));
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The same for every way to name a file.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    unless_fuzzing!(real_path(path));
    path.canonicalize()
}

pub(crate) fn is_missing(path: &Path) -> bool {
    unless_fuzzing!(is_missing(path));
    matches!(path.try_exists(), Ok(false))
}

pub(crate) fn is_directory(path: &Path) -> bool {
    unless_fuzzing!(is_directory(path));
    path.is_dir()
}

pub(crate) fn is_file(path: &Path) -> bool {
    unless_fuzzing!(is_file(path));
    path.is_file()
}

/// A pipe has none: it can't be read again.
fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| Stamp {
        identity: (file.dev(), file.ino()),
        size: file.size(),
        changed: (file.ctime(), file.ctime_nsec()),
    })
}
