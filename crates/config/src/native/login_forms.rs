//! The kinds of value that only the keys about authentication take.

use std::path::Path;

use super::catalogue::schema::{self, Schema};
use super::forms::{Form, quote};
use super::node::{Context, Failure, Node};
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
pub(super) const HBA: File<HbaFile> = File { parse: HbaFile::parse, path: |file| &file.path };
pub(super) const IDENT: File<IdentFile> = File { parse: IdentFile::parse, path: |file| &file.path };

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
