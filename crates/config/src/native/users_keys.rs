//! The keys that name a file of users, in either format, and the key to its encrypted passwords.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Reach;
use super::catalogue::schema::{self, Schema};
use super::forms::{Choice, Form, LaterFile, OrUnset};
use super::keys::Visitor;
use super::login_forms::{USERS, Verbatim};
use super::node::{Context, Failure, Node};
use crate::Secret;
use crate::pool_passwd::{self, ENCRYPTED, Key};
use crate::postgres::{UsersFile, UsersFormat, UsersSyntax};
use crate::text::{Text, TextError};

/// The format comes first, since the file is read by it.
pub(super) fn users(
    format: &mut UsersFormat,
    users: &mut Option<UsersFile>,
    keys: &mut impl Visitor,
) {
    keys.key("users_format", &mut format.syntax, Choice::new());
    keys.key("users_key_file", &mut format.key_file, OrUnset(LaterFile));
    keys.key("users_file", users, OrUnset(Users(format)));
}

struct Users<'a>(&'a UsersFormat);

impl Form for Users<'_> {
    type Value = UsersFile;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<UsersFile, Failure> {
        if self.0.syntax == UsersSyntax::Userlist {
            return USERS.read(node, context);
        }
        let path = node.path(context)?;
        let text = match Text::read(&path) {
            // pgpool-II would make an empty one.
            Err(TextError::Io(error)) if error.kind() == ErrorKind::NotFound => {
                Text::derived(String::new(), false)
            }
            Err(error) => {
                let fault = format!("names {path:?}, which cannot be read: {error}");
                return Err(node.problem(fault).into());
            }
            Ok(text) => text,
        };
        let parsed = pool_passwd::parse(&path, &text, || key(self.0, context));
        parsed.map_err(|problems| context.fail_in_other_file(problems))
    }

    fn write(&self, value: &UsersFile) -> Option<String> {
        USERS.write(value)
    }

    fn schema(&self) -> Schema {
        USERS.schema()
    }
}

/// A password as `pg_enc` prints it.
pub(super) struct Encrypted<'a>(pub(super) &'a UsersFormat);

impl Form for Encrypted<'_> {
    type Value = Secret;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Secret, Failure> {
        let text = Verbatim.read(node, context)?;
        let text = text.strip_prefix(ENCRYPTED).ok_or(node.problem("must begin with `AES`"))?;
        if context.reach == Reach::TextOnly {
            return Err(node.problem("needs its key").circumstantial().into());
        }
        Ok(pool_passwd::decrypt(text, key(self.0, context)).map_err(|it| node.problem(it))?)
    }

    fn write(&self, _: &Secret) -> Option<String> {
        None
    }

    fn schema(&self) -> Schema {
        schema::matching("AES.+")
    }
}

fn key(format: &UsersFormat, context: &Context<'_>) -> Key {
    let named = format.key_file.clone().or_else(|| Some(context.variable("PGPOOLKEYFILE")?.into()));
    let home = || context.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let path = named.unwrap_or_else(|| home().unwrap_or_default().join(Path::new(".pgpoolkey")));
    pool_passwd::read_key(&path)
}
