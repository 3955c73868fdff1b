//! The formats of PgBouncer, pgpool-II and HAProxy.
//!
//! An importer turns its format into a [`draft`] of a TOML file. `stillwell convert` prints that,
//! and loading reads it as it reads any TOML, so both give the same model. Each key remembers the
//! line that it came from, which is where its problems are reported.
//!
//! An importer reads nothing but configuration text. The files that the text names are read when
//! the draft is loaded.

mod ciphers;
mod dialect;
mod directive;
pub(crate) mod draft;
mod haproxy;
mod pgbouncer;
mod pgpool;
mod report;

use std::env::VarError;
use std::path::{Path, PathBuf};

pub use self::dialect::Dialect;
use self::draft::Table;
use self::pgbouncer::Ini;
pub use self::pgbouncer::Setting;
pub use self::report::Notice;
use self::report::Report;
use crate::log::Destination;
use crate::native::{Rendering, Unplaced};
use crate::{Config, ConfigFile, Diagnostic, Diagnostics, LogLevel, Process};

/// What the original program takes from its command line rather than from its file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Flags {
    /// Files that are not Stillwell's own are read as this, whatever they look like.
    pub dialect: Option<Dialect>,
    /// Takes the place of the files' own.
    pub pid_file: Option<PathBuf>,
    /// Another process writes the pid file.
    pub has_no_pid_file: bool,
    /// Takes the place of the files' own.
    pub user: Option<String>,
    /// Takes the place of the files' own.
    pub log_level: Option<LogLevel>,
    /// Only errors go to standard error.
    pub is_quiet: bool,
    /// pgpool-II's `-a`.
    pub hba_file: Option<PathBuf>,
    /// pgpool-II's `-k`.
    pub key_file: Option<PathBuf>,
    /// Where this machine's pgpool-II has its socket, unless its file says.
    pub default_socket_directory: Option<PathBuf>,
    /// The same, for its pid file.
    pub default_pid_file: Option<PathBuf>,
    /// HAProxy's `-n`.
    pub max_connections: Option<u32>,
    /// HAProxy's `-N`.
    pub max_connections_per_proxy: Option<u32>,
}

impl Flags {
    pub(crate) fn impose(&self, config: &mut Config) {
        let (process, log) = (&mut config.process, &mut config.log);
        let pid_file = self.pid_file.clone().or(process.pid_file.take());
        process.pid_file = pid_file.filter(|_| !self.has_no_pid_file);
        process.user = self.user.clone().or(process.user.take());
        let is_silenced = self.is_quiet && log.output.destination == Destination::Stderr;
        log.level = if is_silenced { LogLevel::Error } else { self.log_level.unwrap_or(log.level) };
        log.output.copy_to_stderr &= !self.is_quiet;
        for listener in config.postgres.listener.values_mut().filter(|_| self.is_quiet) {
            let log = &mut listener.listening.access_log;
            log.take_if(|it| it.destination == Destination::Stderr);
            log.iter_mut().for_each(|it| it.copy_to_stderr = false);
        }
    }
}

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// What an importer is given besides its text, and what it gives besides its draft.
pub(crate) struct Job<'a> {
    flags: &'a Flags,
    /// `None` while converting: variables then stay in the draft, as [`draft::variable`].
    environment: Option<Environment<'a>>,
    /// For the tables that the format leaves unnamed. No other import of this process has it.
    name: String,
    report: Report,
    /// The text asks that the process go into the background.
    is_daemon: bool,
    /// The directory in which the text has its relative paths start, if it names one.
    start: Option<PathBuf>,
}

/// What one importer made of its files.
#[derive(Clone)]
pub(crate) struct Import {
    pub(crate) dialect: Dialect,
    /// The first of its files.
    pub(crate) file: PathBuf,
    pub(crate) notices: Vec<Notice>,
    pub(crate) is_daemon: bool,
    pub(crate) start: Option<PathBuf>,
    problems: Vec<Diagnostic>,
    rendering: Rendering,
    /// Kept so that the console can change a setting without the files being read again.
    ini: Option<Ini>,
}

impl<'a> Job<'a> {
    fn new(name: String, flags: &'a Flags, environment: Option<Environment<'a>>) -> Self {
        Self { flags, environment, name, report: Report::default(), is_daemon: false, start: None }
    }
}

impl Import {
    /// `files` are one configuration, and there is at least one. `earlier` is the number of
    /// imports of this dialect that the process has already.
    pub(crate) fn new(
        dialect: Dialect,
        files: &[&ConfigFile],
        earlier: usize,
        flags: &Flags,
        environment: Option<Environment<'_>>,
    ) -> Self {
        let name = match earlier {
            0 => dialect.program().to_owned(),
            _ => format!("{}-{}", dialect.program(), earlier + 1),
        };
        let mut job = Job::new(name, flags, environment);
        let mut ini = None;
        let draft: Table = match dialect {
            Dialect::PgBouncer => {
                pgbouncer::import(ini.insert(Ini::read(files[0], &mut job)), &mut job)
            }
            Dialect::Pgpool => pgpool::import(files[0], &mut job),
            Dialect::Haproxy => haproxy::import(files, &mut job),
        };
        let (problems, notices) = job.report.finish();
        let was_repaired = files.iter().any(|file| file.text.was_repaired());
        let rendering = Rendering::of(&draft, was_repaired);
        let file = files[0].path.clone();
        let (is_daemon, start) = (job.is_daemon, job.start);
        Self { dialect, file, notices, is_daemon, start, problems, rendering, ini }
    }

    /// Those of a `pgbouncer.ini`, with the name of its listener.
    pub(crate) fn settings(&self) -> Option<(String, Vec<Setting>)> {
        self.ini.as_ref().map(|ini| (ini.listener().to_owned(), ini.settings()))
    }

    /// Changes one of its [`Self::settings`], if `listener` is its own. A problem with that is
    /// reported when it is loaded.
    pub(crate) fn set(&mut self, listener: &str, name: &str, value: &str, flags: &Flags) {
        let Some(ini) = self.ini.as_mut().filter(|ini| ini.listener() == listener) else { return };
        let mut job = Job::new(listener.to_owned(), flags, None);
        if let Some(changed) = job.report.check(&Ini::origin(), ini.with_setting(name, value)) {
            *ini = changed;
        }
        self.rendering = Rendering::of(&pgbouncer::import(ini, &mut job), false);
        (self.problems, self.notices) = job.report.finish();
    }

    /// Reads the files that it names anew.
    pub(crate) fn load(&self, environment: Environment<'_>) -> Result<Config, Diagnostics> {
        self.read(Some(environment))
    }

    /// The draft as TOML, if it has no problem that would be one on every machine.
    pub(crate) fn convert(&self) -> Result<&str, Diagnostics> {
        self.read(None).map(|_| self.rendering.text())
    }

    /// As far as it can be read, whatever is wrong elsewhere.
    pub(crate) fn process(&self) -> Process {
        self.rendering.read(&self.anchor(), None).config.process
    }

    /// Whether the draft names a file by a path that starts somewhere else than at the root.
    pub(crate) fn has_relative_paths(&self) -> bool {
        self.rendering.read(&self.anchor(), None).has_relative_paths
    }

    fn read(&self, environment: Option<Environment<'_>>) -> Result<Config, Diagnostics> {
        let reading = self.rendering.read(&self.anchor(), environment);
        let mut problems = self.problems.clone();
        for Unplaced { place, message, help, is_about_absence } in reading.problems {
            // What the importer could not read is absent from the draft, which is no further fault.
            if is_about_absence && !self.problems.is_empty() {
                continue;
            }
            let (file, line) = match &place {
                Some(place) => (&*place.file, Some(place.line)),
                None => (&*self.file, None),
            };
            let problem = Diagnostic { help, ..Diagnostic::new(file, line, message) };
            let is_same_line =
                |it: &Diagnostic| line.is_some() && it.file == file && it.line == line;
            if !self.problems.iter().any(is_same_line) && !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems
            .sort_by_key(|it| (it.file != self.file, it.file.clone(), it.line.is_none(), it.line));
        problems.extend(reading.in_other_files);
        if problems.is_empty() { Ok(reading.config) } else { Err(Diagnostics(problems)) }
    }

    /// A file in the directory where the original's relative paths start.
    pub(crate) fn anchor(&self) -> PathBuf {
        match self.dialect {
            Dialect::Pgpool => self.file.clone(),
            Dialect::PgBouncer | Dialect::Haproxy => {
                self.start.as_deref().unwrap_or(Path::new("")).join("-")
            }
        }
    }
}
