//! From files in any of the four formats to one model.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::import::{Environment, Import};
use crate::text::Text;
use crate::{
    Config, Diagnostic, Diagnostics, Dialect, Flags, Notice, Process, Setting, Surroundings, files,
    merge, native,
};

/// A configuration's text as it was at one moment.
#[derive(Clone)]
pub struct ConfigFile {
    pub(crate) path: PathBuf,
    pub(crate) text: Text,
}

/// The files that one process runs, as they were at one moment.
pub struct ConfigFiles {
    parts: Vec<Part>,
    flags: Flags,
}

/// What stands alone: one file, or all of HAProxy's.
#[derive(Clone)]
enum Part {
    Native(ConfigFile),
    Imported(Import),
}

/// A foreign configuration in Stillwell's own format.
pub struct Conversion {
    pub toml: String,
    pub notices: Vec<Notice>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Diagnostics> {
        let text = Text::read(path).map_err(|error| unreadable(path, error))?;
        Ok(Self { path: path.to_owned(), text })
    }

    /// Reads the files that it names anew.
    pub fn load(&self) -> Result<Config, Diagnostics> {
        self.load_in(&|name| env::var(name))
    }

    fn load_in(&self, variable: Environment<'_>) -> Result<Config, Diagnostics> {
        ConfigFiles::of(vec![self.clone()], &Flags::default(), Some(variable)).load_in(variable)
    }
}

impl ConfigFiles {
    /// Each file's format is told from its content. Foreign formats' includes are read here too.
    pub fn read(paths: &[PathBuf], flags: &Flags) -> Result<Self, Diagnostics> {
        let paths = all(paths.iter().map(|path| members(path, flags)))?.concat();
        let files = all(paths.iter().map(|path| ConfigFile::read(path)))?;
        Ok(Self::of(files, flags, Some(&|name| env::var(name))))
    }

    /// Reads the files that they name anew.
    pub fn load(&self) -> Result<Config, Diagnostics> {
        let mut config = self.load_in(&|name| env::var(name))?;
        self.flags.impose(&mut config);
        Ok(config)
    }

    /// Who the process is to be, as far as that can be told of files that may have problems.
    pub fn process(&self) -> Process {
        self.load().map(|config| config.process).unwrap_or_else(|_| {
            let process = self.imports().next().map(Import::process).unwrap_or_default();
            let mut config = Config { process, ..Config::default() };
            self.flags.impose(&mut config);
            config.process
        })
    }

    /// What foreign files say that is not needed here, or has another effect.
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.imports().flat_map(|import| &import.notices)
    }

    /// Those of each `pgbouncer.ini`, by the name of its listener.
    pub fn settings(&self) -> BTreeMap<String, Vec<Setting>> {
        self.imports().filter_map(Import::settings).collect()
    }

    /// The same text, but for one of the [`Self::settings`] of `listener`. Loading it tells whether
    /// that can have this value.
    pub fn with_setting(&self, listener: &str, name: &str, value: &str) -> Self {
        let mut parts = self.parts.clone();
        for part in &mut parts {
            if let Part::Imported(import) = part {
                import.set(listener, name, value, &self.flags);
            }
        }
        Self { parts, flags: self.flags.clone() }
    }

    /// Whether a foreign file asks its program to go into the background.
    pub fn ask_for_daemon(&self) -> bool {
        self.imports().any(|import| import.is_daemon)
    }

    fn of(files: Vec<ConfigFile>, flags: &Flags, environment: Option<Environment<'_>>) -> Self {
        crate::suggest::begin_anew();
        let mut groups: Vec<(Option<Dialect>, Vec<ConfigFile>)> = Vec::new();
        for file in files {
            let dialect = Dialect::of(&file.text.content, flags.dialect);
            let joins =
                |known: Option<Dialect>| known == dialect && known == Some(Dialect::Haproxy);
            match groups.iter_mut().find(|(known, _)| joins(*known)) {
                Some((_, group)) => group.push(file),
                None => groups.push((dialect, vec![file])),
            }
        }
        let mut this = Self { parts: Vec::new(), flags: flags.clone() };
        for (dialect, group) in groups {
            let Some(dialect) = dialect else {
                this.parts.extend(group.into_iter().map(Part::Native));
                continue;
            };
            let earlier = this.imports().filter(|import| import.dialect == dialect).count();
            let group: Vec<_> = group.iter().collect();
            this.parts.push(Part::Imported(Import::new(
                dialect,
                &group,
                earlier,
                flags,
                environment,
            )));
        }
        this
    }

    fn imports(&self) -> impl Iterator<Item = &Import> {
        self.parts.iter().filter_map(|part| match part {
            Part::Imported(import) => Some(import),
            Part::Native(_) => None,
        })
    }

    fn load_in(&self, variable: Environment<'_>) -> Result<Config, Diagnostics> {
        crate::suggest::begin_anew();
        let rules =
            if self.parts.len() == 1 { Config::violations } else { Config::violations_of_part };
        merge::merge(all(self.parts.iter().map(|part| match part {
            Part::Native(ConfigFile { path, text }) => {
                Ok((&**path, native::parse(text, Surroundings { file: path, variable }, rules)?))
            }
            Part::Imported(import) => Ok((&*import.file, import.load(variable)?)),
        }))?)
    }
}

impl Conversion {
    /// Reads nothing but `paths` and what they include, and leaves variables as they are written.
    /// Only HAProxy has one configuration in several files.
    pub fn of(paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        let files = all(paths.iter().map(|path| ConfigFile::read(path)))?;
        let files = ConfigFiles::of(files, &Flags::default(), None);
        let (file, message) = match &files.parts[..] {
            [Part::Imported(import)] => return Self::of_import(import),
            [Part::Native(file)] => {
                (&*file.path, "this is no file of PgBouncer, pgpool-II or HAProxy")
            }
            _ => (
                paths.last().map_or(Path::new(""), PathBuf::as_path),
                "convert one program's file at a time",
            ),
        };
        Err(Diagnostic::new(file, None, message).into())
    }

    fn of_import(import: &Import) -> Result<Self, Diagnostics> {
        let (toml, mut notices) = (import.convert()?.to_owned(), import.notices.clone());
        if import.has_relative_paths() {
            let start = match import.dialect {
                _ if import.start.is_some() => "where `default-path` leads".to_owned(),
                Dialect::Pgpool => "beside this file".to_owned(),
                dialect => format!("in the directory where {dialect} is started"),
            };
            let message = format!("relative paths start at the TOML file, so save that {start}");
            notices.push(Notice { file: import.file.clone(), line: None, message });
        }
        Ok(Self { toml, notices })
    }
}

impl Config {
    /// Reads a file and the files that it names, with this process's environment.
    pub fn load(file: &Path) -> Result<Self, Diagnostics> {
        ConfigFile::read(file)?.load()
    }

    /// As [`Config::load`], for content that is already in hand.
    pub fn parse(content: &[u8], surroundings: Surroundings<'_>) -> Result<Self, Diagnostics> {
        let text = Text::decode(content).map_err(|error| unreadable(surroundings.file, error))?;
        ConfigFile { path: surroundings.file.to_owned(), text }.load_in(surroundings.variable)
    }
}

/// To HAProxy, a directory stands for the `.cfg` files in it.
fn members(path: &Path, flags: &Flags) -> Result<Vec<PathBuf>, Diagnostics> {
    if flags.dialect != Some(Dialect::Haproxy) || !files::is_directory(path) {
        return Ok(vec![path.to_owned()]);
    }
    let mut paths = files::list(path).map_err(|error| unreadable(path, error))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.ends_with(b".cfg") && !name.starts_with(b".") && files::is_file(path)
    });
    Ok(paths)
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(file, None, format!("cannot read the configuration: {error}"))
}

/// Every value, or every problem.
fn all<T>(outcomes: impl Iterator<Item = Result<T, Diagnostics>>) -> Result<Vec<T>, Diagnostics> {
    let (mut values, mut problems) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(value) => values.push(value),
            Err(found) => problems.extend(found.0),
        }
    }
    if problems.is_empty() { Ok(values) } else { Err(Diagnostics(problems)) }
}
