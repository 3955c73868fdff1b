//! The kinds of value that only the keys about logins take.

use std::collections::BTreeMap;
use std::path::Path;

use toml::de::DeValue;
use toml_writer::ToTomlKey;

use super::catalogue::schema::{self, Schema, json};
use super::forms::{Form, quote};
use super::node::{Context, Failure, Node};
use super::writer;
use crate::Diagnostics;
use crate::hba::{HbaFile, IdentFile};
use crate::postgres::UsersFile;
use crate::text::Text;

/// The path of a file in another format, which is read at once.
pub(super) struct File<T> {
    parse: fn(&Path, &Text) -> Result<T, Diagnostics>,
    path: fn(&T) -> &Path,
}

pub(super) const USERS: File<UsersFile> = File { parse: UsersFile::parse, path: |file| &file.path };
pub(super) const IDENT: File<IdentFile> = File { parse: IdentFile::parse, path: |file| &file.path };

pub(super) fn hba(takes_names: bool) -> File<HbaFile> {
    let parse = if takes_names { HbaFile::parse_with_names } else { HbaFile::parse };
    File { parse, path: |file| &file.path }
}

impl<T> Form for File<T> {
    type Value = T;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<T, Failure> {
        let (path, text) = node.file(context)?;
        (self.parse)(&path, &text).map_err(|problems| context.fail_in_other_file(problems))
    }

    fn write(&self, value: &T) -> Option<String> {
        Some(quote((self.path)(value).display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// Text that is sent to a server as it is.
pub(super) struct Verbatim;

impl Form for Verbatim {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        match node.string("a string in quotes", context)? {
            text if text.is_empty() => Err(node.problem("is empty").into()),
            text if text.contains('\0') => Err(node.problem("cannot hold a zero byte").into()),
            text => Ok(text),
        }
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// A table of a server's settings, by their names in lower case.
pub(super) struct Settings;

impl Form for Settings {
    type Value = BTreeMap<String, String>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        let DeValue::Table(entries) = node.value else {
            let help = "write `{ timezone = \"UTC\" }`";
            return Err(node.wrong_type("a table of settings").help(help).into());
        };
        let mut settings = BTreeMap::new();
        for (key, value) in entries {
            let name = key.get_ref().to_ascii_lowercase();
            let is_word = |next: char| next.is_alphanumeric() || "_.$".contains(next);
            if name.is_empty() || !name.chars().all(is_word) {
                return Err(node.problem("has a key that is no name of a setting").into());
            }
            let value = Verbatim.read(&Node::new(node.path.join(&name), value), context)?;
            settings.insert(name, value);
        }
        Ok(settings)
    }

    fn write(&self, settings: &Self::Value) -> Option<String> {
        let pairs =
            settings.iter().map(|(name, it)| format!("{} = {}", name.to_toml_key(), quote(it)));
        (!settings.is_empty()).then(|| writer::braces(pairs))
    }

    fn schema(&self) -> Schema {
        json!({ "type": "object", "additionalProperties": Verbatim.schema() })
    }
}
