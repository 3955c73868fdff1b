//! A broken rule, and the key that it points at.

use std::fmt;
use std::path::Path;

use crate::Diagnostic;

/// Marks a place in a list. No valid name holds it.
const INDEX: char = '\0';

/// Names a key or table from the top of the file, such as `http.backend.app.servers`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(pub(crate) Vec<String>);

impl KeyPath {
    pub(crate) fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|name| name.to_string()).collect())
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        Self([&self.0[..], &[name.to_owned()]].concat())
    }

    /// One element of the list that this names.
    pub(crate) fn element(&self, index: usize) -> Self {
        self.join(&format!("{INDEX}{index}"))
    }

    pub(crate) fn is_element(&self) -> bool {
        self.0.last().is_some_and(|name| name.starts_with(INDEX))
    }

    /// The key's own name, without its tables.
    pub fn name(&self) -> &str {
        self.names().next_back().map_or("", String::as_str)
    }

    fn names(&self) -> impl DoubleEndedIterator<Item = &String> {
        self.0.iter().filter(|name| !name.starts_with(INDEX))
    }
}

/// Put in brackets, it is the table's header, so an element of a list brings a pair of its own.
impl fmt::Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names().map(toml_writer::ToTomlKey::to_toml_key).collect();
        match self.is_element() {
            true => write!(formatter, "[{}]", names.join(".")),
            false => formatter.write_str(&names.join(".")),
        }
    }
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// The key to change. It is empty if the fault is in no one place.
    pub key: KeyPath,
    /// Another key that the rule looked at.
    pub related: Option<KeyPath>,
    pub message: String,
    pub help: Option<String>,
}

impl Violation {
    pub(crate) fn new(key: KeyPath, message: impl Into<String>) -> Self {
        Self { key, related: None, message: message.into(), help: None }
    }

    pub(crate) fn related(self, key: KeyPath) -> Self {
        Self { related: Some(key), ..self }
    }

    /// For one whose line is not known.
    pub(crate) fn in_file(self, file: &Path) -> Diagnostic {
        Diagnostic { help: self.help, ..Diagnostic::new(file, None, self.message) }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
