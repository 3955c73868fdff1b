//! How the process behaves towards whoever starts and signals it.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::signals::{self, Meanings};

pub(crate) struct Conduct {
    pub(crate) program: Program,
    pub(crate) signals: Meanings,
    /// A second signal to stop does so at once.
    pub(crate) is_impatient: bool,
    /// It listens even where another process does.
    pub(crate) shares_addresses: bool,
    /// A process that is started later may [take over](super::takeover).
    pub(crate) yields: bool,
    /// The ids of processes of which this one takes over from the first that yields.
    pub(crate) replaces: Vec<u32>,
    /// Its parent would take an upgrade for its end.
    pub(crate) has_master: bool,
}

impl Conduct {
    /// Under Stillwell's own name.
    pub(crate) fn own() -> Self {
        Self {
            program: Program::find(),
            signals: signals::OWN,
            is_impatient: false,
            shares_addresses: false,
            yields: false,
            replaces: Vec::new(),
            has_master: false,
        }
    }
}

/// The path by which this process was started. An upgrade runs what is there by then.
pub(crate) struct Program(Option<PathBuf>);

impl Program {
    /// Links in it are kept, since pointing one elsewhere is a way to install a new version. Ask at
    /// the start, while the path still leads to this program.
    fn find() -> Self {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let name = PathBuf::from(env::args_os().next().unwrap_or_default());
        let search = env::var_os("PATH").filter(|_| name.components().count() == 1);
        let candidates: Vec<_> = match search {
            Some(search) => env::split_paths(&search).map(|place| place.join(&name)).collect(),
            None => vec![name],
        };
        let own = env::current_exe().ok();
        let running = own.as_deref().and_then(identity);
        let named =
            candidates.into_iter().find(|path| running.is_some() && identity(path) == running);
        Self(named.and_then(|path| path::absolute(path).ok()).or(own))
    }

    pub(crate) fn path(&self) -> Result<&Path> {
        self.0.as_deref().context("the program's path is not known")
    }
}
