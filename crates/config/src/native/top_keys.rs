//! The keys and tables at the top of a file.

use super::forms::OrUnset;
use super::keys::{Table, Visitor};
use super::units::Workers;
use crate::Config;

impl Table for Config {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("workers", &mut self.workers, OrUnset(Workers));
        keys.table("log", &mut self.log);
        keys.optional_table("admin", &mut self.admin);
        keys.table("dns", &mut self.dns);
        keys.table("postgres", &mut self.postgres);
        keys.table("http", &mut self.http);
        keys.table("tcp", &mut self.tcp);
    }
}
