//! Stillwell's own format, TOML.
//!
//! `keys` and its kin name every key once. The reader, the writer and the catalogue are three walks over them.
//! Serde would stop at the first problem; the reader goes on, and keeps the place of every key.

mod admin_keys;
mod catalogue;
mod certificate_forms;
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
mod rendering;
mod routing_keys;
mod server_keys;
mod stats_keys;
mod syntax;
mod tcp_keys;
mod tls_keys;
mod top_keys;
mod transport_keys;
mod units;
mod users_keys;
mod writer;

use std::env::VarError;
use std::path::Path;

use self::node::{Context, Problem};
use self::rendering::Reach;
pub(crate) use self::rendering::{Rendering, Unplaced};
pub use self::units::parse_duration;
use crate::diagnostic::MAX_PROBLEMS;
use crate::text::Text;
use crate::{Config, Diagnostics, Violation};

/// What a configuration's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Named in diagnostics. Relative paths start from its directory.
    pub file: &'a Path,
    /// Looks up `${NAME}`.
    pub variable: &'a dyn Fn(&str) -> Result<String, VarError>,
}

impl Config {
    /// Every key with its value, defaults included. A comment stands in for each secret.
    pub fn to_toml(&self) -> String {
        writer::write(self)
    }
}

/// Whether a table or a server may be called so.
pub(crate) fn is_name(text: &str) -> bool {
    forms::Name::is_valid(text)
}

/// `rules` are those for a whole configuration, or those for a part of one.
pub(crate) fn parse(
    text: &Text,
    surroundings: Surroundings<'_>,
    rules: fn(&Config) -> Vec<Violation>,
) -> Result<Config, Diagnostics> {
    let document = syntax::parse(text, surroundings.file)?;
    let mut context = Context::new(text, surroundings, Reach::Files);
    let config = reader::read(&document, &mut context);
    for violation in rules(&config) {
        context.report_violation(violation);
    }
    let Context { mut problems, in_other_files, .. } = context;
    if problems.is_empty() && in_other_files.is_empty() {
        return Ok(config);
    }
    problems.sort_by_key(|problem| problem.span.as_ref().map_or(usize::MAX, |span| span.start));
    problems.truncate(MAX_PROBLEMS);
    let locate = |problem: Problem| excerpt::locate(problem, &text.content, surroundings.file);
    Err(Diagnostics(problems.into_iter().map(locate).chain(in_other_files).collect()))
}
