//! The format of `pgpool`.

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

/// Whether a file that sets `name` can only be pgpool-II's.
pub(super) fn is_own_setting(name: &str) -> bool {
    name.starts_with("backend_")
}
