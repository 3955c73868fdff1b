//! The format of `pgbouncer`.

use super::Job;
use super::directive::Row;
use super::draft::Table;
use crate::ConfigFile;

pub(super) fn import(_: &ConfigFile, _: &mut Job<'_>) -> Table {
    Table::new()
}

pub(super) fn manual() -> Vec<Row> {
    Vec::new()
}
