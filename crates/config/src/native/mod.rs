//! Stillwell's own format, TOML.
//!
//! `keys` and its kin name every key once. The reader, the writer and the catalogue are three walks over them.
//! Serde would stop at the first problem; the reader goes on, and keeps the place of every key.

mod admin_keys;
mod catalogue;
mod cluster_keys;
mod excerpt;
mod expand;
mod failover_keys;
mod forms;
mod health_keys;
mod keys;
mod log_keys;
mod login_forms;
mod node;
mod policy_keys;
mod postgres_keys;
mod reader;
#[cfg(test)]
mod reference;
mod routing_keys;
mod server_keys;
mod syntax;
mod tcp_keys;
mod tls_keys;
mod top_keys;
mod transport_keys;
mod units;
mod writer;

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use self::node::{Context, Problem};
use crate::text::Text;
use crate::{Config, Diagnostic, Diagnostics};

/// What a configuration's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Named in diagnostics. Relative paths start from its directory.
    pub file: &'a Path,
    /// Looks up `${NAME}`.
    pub variable: &'a dyn Fn(&str) -> Result<String, VarError>,
}

/// A configuration's text as it was at one moment.
pub struct ConfigFile {
    path: PathBuf,
    text: Text,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Diagnostics> {
        let text = Text::read(path).map_err(|error| unreadable(path, error))?;
        Ok(Self { path: path.to_owned(), text })
    }

    /// Reads the files that it names anew.
    pub fn load(&self) -> Result<Config, Diagnostics> {
        parse(&self.text, Surroundings { file: &self.path, variable: &|name| env::var(name) })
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
        parse(&text, surroundings)
    }

    /// Every key with its value, defaults included. A comment stands in for each secret.
    pub fn to_toml(&self) -> String {
        writer::write(self)
    }
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(file, None, format!("cannot read the configuration: {error}"))
}

fn parse(text: &Text, surroundings: Surroundings<'_>) -> Result<Config, Diagnostics> {
    let document = syntax::parse(text, surroundings.file)?;
    let mut context = Context::new(text, surroundings);
    let config = reader::read(&document, &mut context);
    for violation in config.violations() {
        context.report_violation(violation);
    }
    let Context { mut problems, in_other_files, .. } = context;
    if problems.is_empty() && in_other_files.is_empty() {
        return Ok(config);
    }
    problems.sort_by_key(|problem| problem.span.as_ref().map_or(usize::MAX, |span| span.start));
    let locate = |problem: Problem| excerpt::locate(problem, &text.content, surroundings.file);
    Err(Diagnostics(problems.into_iter().map(locate).chain(in_other_files).collect()))
}
