//! The keys of `[log]` and of a listener's `access_log`.

use std::path::Path;

use super::catalogue::schema::{self, Schema};
use super::forms::{Choice, Form, Name, Socket, quote};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::Flag;
use crate::Log;
use crate::log::{Destination, Output};

impl Table for Log {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("level", &mut self.level, Choice::new());
        self.output.visit(keys);
        keys.named_tables("sink", &mut self.sinks);
    }
}

impl Table for Output {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("destination", &mut self.destination, WordOrPath);
        keys.key("create_directory", &mut self.create_directory, Flag);
        keys.key("copy_to_stderr", &mut self.copy_to_stderr, Flag);
        keys.key("format", &mut self.format, Choice::new());
        keys.key("syslog_address", &mut self.syslog_address, Socket);
        keys.key("syslog_facility", &mut self.syslog_facility, Choice::new());
        keys.key("syslog_tag", &mut self.syslog_tag, Name);
    }
}

/// A path needs a slash or a dot, so that a misspelt word makes no file.
pub(super) struct WordOrPath;

impl Form for WordOrPath {
    type Value = Destination;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Destination, Failure> {
        const CHOICES: &str = "\"stderr\", \"stdout\", \"syslog\" or a file's path";
        Ok(match &*node.string(CHOICES, context)? {
            "stderr" => Destination::Stderr,
            "stdout" => Destination::Stdout,
            "syslog" => Destination::Syslog,
            path if path.contains(['/', '.']) => {
                Destination::File(context.resolve(Path::new(path)))
            }
            _ => {
                let help = "a path has a `/` or a `.` in it, as in \"./stillwell\"";
                return Err(node.problem(format!("must be {CHOICES}")).help(help).into());
            }
        })
    }

    fn write(&self, value: &Destination) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}
