//! Where the configuration comes from, and when the files that it names have changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use stillwell_config::{Config, ConfigFiles, Files, Flags, Notice, Setting};
use stillwell_runtime::Purpose;

/// Makes a configuration from the command line, given the sockets that there already are.
type Builder<'a> = &'a dyn Fn(&[Purpose]) -> Result<Config>;

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Files(&'a [PathBuf], &'a Flags),
    Arguments(Builder<'a>),
}

/// A source as it was at one moment. Following it again reads certificates and secrets anew, and
/// leaves alone what an operator may be in the middle of writing.
pub(super) enum Recipe<'a> {
    Files(ConfigFiles),
    Arguments(Builder<'a>),
}

impl<'a> Source<'a> {
    pub(super) fn read(self) -> Result<Recipe<'a>> {
        Ok(match self {
            Self::Files(paths, flags) => Recipe::Files(ConfigFiles::read(paths, flags)?),
            Self::Arguments(build) => Recipe::Arguments(build),
        })
    }
}

impl Recipe<'_> {
    pub(super) fn notices(&self) -> Vec<&Notice> {
        match self {
            Self::Files(files) => files.notices().collect(),
            Self::Arguments(_) => Vec::new(),
        }
    }

    /// By listener.
    pub(super) fn settings(&self) -> BTreeMap<String, Vec<Setting>> {
        match self {
            Self::Files(files) => files.settings(),
            Self::Arguments(_) => BTreeMap::new(),
        }
    }

    /// The same, but for one of the settings of `listener`.
    pub(super) fn with_setting(&self, listener: &str, name: &str, value: &str) -> Result<Self> {
        match self {
            Self::Files(files) => Ok(Self::Files(files.with_setting(listener, name, value))),
            Self::Arguments(_) => bail!("this process runs no file"),
        }
    }

    pub(super) fn follow(&self, sockets: &[Purpose]) -> (Result<Config>, Watch) {
        let (config, read) = Files::read_by(|| match self {
            Self::Files(files) => Ok(files.load()?),
            Self::Arguments(build) => build(sockets),
        });
        (config, Watch { seen: read.clone(), read, setback: None })
    }
}

/// The files that were read when a recipe was followed.
pub(super) struct Watch {
    pub(super) read: Files,
    seen: Files,
    pub(super) setback: Option<Setback>,
}

/// A failure to load them, whose cause may pass without a change: a lack of descriptors, say.
pub(super) struct Setback {
    pub(super) error: String,
    pause: Duration,
    since: Instant,
}

impl Setback {
    pub(super) fn after(earlier: Option<&Self>, error: String) -> Self {
        const FIRST: Duration = Duration::from_secs(1);
        const LONGEST: Duration = Duration::from_secs(8);
        let pause = earlier.map_or(FIRST, |earlier| LONGEST.min(2 * earlier.pause));
        Self { error, pause, since: Instant::now() }
    }
}

impl Watch {
    /// Whether they have changed, and are as they were at the last call. Waiting for that spares us
    /// a file that is half written, and a key whose certificate is yet to come.
    pub(super) fn has_settled_anew(&mut self) -> bool {
        let before = std::mem::replace(&mut self.seen, self.read.now());
        self.seen != self.read && self.seen == before
    }

    /// Gives up the last failure, if it is time to try the same files again.
    pub(super) fn take_retry(&mut self) -> Option<Setback> {
        self.setback.take_if(|it| self.seen == self.read && it.since.elapsed() >= it.pause)
    }
}
