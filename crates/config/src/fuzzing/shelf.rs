//! A stand-in for the file system, so that no input can name a real file or device.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A line that begins with this names a file, whose content follows.
const MARK: &[u8] = b"==> ";
/// Loading allows thousands of includes, which would take an instrumented build too long.
const MAX_READS: usize = 200;

thread_local! {
    static CURRENT: RefCell<Option<Shelf>> = const { RefCell::new(None) };
}

/// Each file is in every directory. What ends in `.d` is a directory.
#[derive(Default)]
pub(crate) struct Shelf {
    files: BTreeMap<OsString, Vec<u8>>,
    reads: Cell<usize>,
}

impl Shelf {
    /// Gives `work` what comes before the files in `input`. Meanwhile those are all that there are.
    pub(super) fn with(input: &[u8], work: impl FnOnce(&[u8])) {
        let (mut shelf, mut first) = (Self::default(), Vec::new());
        let mut content = &mut first;
        for line in input.split_inclusive(|&byte| byte == b'\n') {
            match line.strip_prefix(MARK).map(|name| OsStr::from_bytes(name.trim_ascii())) {
                Some(name) => content = shelf.files.entry(name.to_owned()).or_default(),
                None => content.extend_from_slice(line),
            }
        }
        CURRENT.set(Some(shelf));
        work(&first);
        CURRENT.set(None);
    }

    /// `None` unless this thread is in [`Self::with`].
    pub(crate) fn ask<T>(question: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.with_borrow(|shelf| shelf.as_ref().map(question))
    }

    pub(crate) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.reads.update(|count| count + 1);
        if self.reads.get() > MAX_READS {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        Ok(self.find(path)?.1.clone())
    }

    /// Whether it has begun to refuse files that it has.
    pub(super) fn is_worn_out() -> bool {
        Self::ask(|shelf| shelf.reads.get() > MAX_READS) == Some(true)
    }

    pub(crate) fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        match self.is_directory(directory) {
            true => Ok(self.files.keys().map(|name| directory.join(name)).collect()),
            false => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(crate) fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.find(path)?.0.into())
    }

    pub(crate) fn is_missing(&self, path: &Path) -> bool {
        !self.is_file(path) && !self.is_directory(path)
    }

    pub(crate) fn is_directory(&self, path: &Path) -> bool {
        path.extension().is_some_and(|ending| ending == "d")
    }

    pub(crate) fn is_file(&self, path: &Path) -> bool {
        self.find(path).is_ok()
    }

    fn find(&self, path: &Path) -> io::Result<(&OsString, &Vec<u8>)> {
        let found = path.file_name().and_then(|name| self.files.get_key_value(name));
        found.ok_or(ErrorKind::NotFound.into())
    }
}
