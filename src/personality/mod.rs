//! Started under the name of another program, Stillwell takes that one's flags and signals.

mod haproxy;
mod master;
mod pgbouncer;
mod pgpool;
mod starter;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use stillwell_config::{Dialect, Flags};

use self::starter::{Role, Starter};
use crate::supervisor::{self, Conduct, Source};

/// `None` under any other name.
pub(crate) fn run() -> Option<Result<ExitCode>> {
    let name = PathBuf::from(env::args_os().next()?);
    let is_named =
        |dialect: &Dialect| name.file_name().map(Path::new) == Some(Path::new(dialect.program()));
    let dialect = Dialect::ALL.into_iter().find(is_named)?;
    let mut flags = Flags::default();
    flags.dialect = Some(dialect);
    Some(match dialect {
        Dialect::PgBouncer => pgbouncer::run(flags),
        Dialect::Pgpool => pgpool::run(flags),
        Dialect::Haproxy => haproxy::run(flags),
    })
}

/// Whether somebody else's command has started this process, rather than one of Stillwell's that
/// has done what is to be done only once.
fn is_first() -> bool {
    Role::given().is_none() && supervisor::upgraded_process().is_none()
}

/// What a command line asks to be run.
struct Launch {
    files: Vec<PathBuf>,
    flags: Flags,
    conduct: Conduct,
    is_daemon: bool,
}

impl Launch {
    /// `once_ready` is called in the process that serves.
    fn run(self, once_ready: impl FnOnce()) -> Result<ExitCode> {
        if self.is_daemon && is_first() {
            return starter::start_daemon(&self.conduct.program);
        }
        let starter = Starter::find()?;
        supervisor::run(Source::Files(&self.files, &self.flags), self.conduct, |_| {
            once_ready();
            starter.into_iter().for_each(Starter::report_ready);
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// As [`clap::Parser::parse`], but a mistake gives the status 1, as it does in the originals.
fn parse<T: clap::Parser>() -> Result<T, ExitCode> {
    T::try_parse().map_err(|error| {
        let _ = error.print();
        if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    })
}

/// Scripts take the first number for the version whose behaviour they may expect.
fn version(original: &str) -> String {
    format!("{original} (Stillwell {})", env!("CARGO_PKG_VERSION"))
}
