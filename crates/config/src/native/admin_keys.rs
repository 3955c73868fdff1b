//! The keys of `[admin]`.

use super::catalogue::schema::{self, Schema};
use super::forms::{Addresses, Form, quote};
use super::keys::{Table, Visitor, placeholder};
use super::node::{Context, Failure, Node};
use crate::Admin;

impl Table for Admin {
    fn blank() -> Self {
        Self::new(placeholder())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("address", &mut self.addresses, Addresses);
        keys.key("socket_mode", &mut self.socket_mode, Mode);
        keys.secret("token", "token_file", &mut self.token);
    }
}

/// A file's permissions. They are text, since the number 660 would not be octal.
pub(super) struct Mode;

impl Form for Mode {
    type Value = u32;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<u32, Failure> {
        let text = node.string("octal permissions in quotes, such as \"0660\"", context)?;
        let mode = u32::from_str_radix(&text, 8).ok().filter(|&mode| mode <= 0o777);
        Ok(mode.ok_or_else(|| node.problem("must be octal permissions, such as \"0660\""))?)
    }

    fn write(&self, mode: &u32) -> Option<String> {
        Some(quote(format_args!("{mode:04o}")))
    }

    fn schema(&self) -> Schema {
        schema::matching("0*[0-7]{1,3}")
    }
}
