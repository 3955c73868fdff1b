//! The keys and tables at the top of a file.

use std::path::{Path, PathBuf};

use super::catalogue::schema::{self, Schema};
use super::forms::{Form, Name, OrOff, OrUnset, quote};
use super::keys::{LIMIT, Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::{Time, Workers};
use crate::{Config, Drain, files};

impl Table for Config {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("workers", &mut self.workers, OrUnset(Workers));
        keys.key("max_gather_delay", &mut self.gathering.max_delay, OrOff(Time::BRIEF));
        keys.key("max_http_tcp_clients", &mut self.max_http_tcp_clients, LIMIT);
        keys.key("user", &mut self.process.user, OrUnset(Name));
        keys.key("group", &mut self.process.group, OrUnset(Name));
        keys.key("pid_file", &mut self.process.pid_file, OrUnset(OwnFile));
        keys.table("drain", &mut self.drain);
        keys.table("log", &mut self.log);
        keys.optional_table("admin", &mut self.admin);
        keys.table("stats", &mut self.stats);
        keys.table("dns", &mut self.dns);
        keys.table("postgres", &mut self.postgres);
        keys.table("http", &mut self.http);
        keys.table("tcp", &mut self.tcp);
        keys.named_tables("tally", &mut self.tally);
    }
}

impl Table for Drain {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("delay", &mut self.delay, Time::FROM_ZERO);
        keys.key("timeout", &mut self.timeout, Time::FROM_ZERO);
        keys.key("upgrade_timeout", &mut self.upgrade_timeout, OrOff(Time::FROM_ZERO));
    }
}

/// The path of a file that the process writes.
struct OwnFile;

impl Form for OwnFile {
    type Value = PathBuf;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<PathBuf, Failure> {
        let path = context.resolve(Path::new(&node.string("a path in quotes", context)?));
        if files::is_directory(&path) {
            return Err(node.problem("names a directory, not a file").circumstantial().into());
        }
        Ok(path)
    }

    fn write(&self, value: &PathBuf) -> Option<String> {
        Some(quote(value.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}
