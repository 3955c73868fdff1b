//! The commands that are run when a PostgreSQL server is lost or returns.

use crate::postgres::Backend;
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commands {}

pub(crate) fn violations(_table: &KeyPath, _backend: &Backend) -> Vec<Violation> {
    Vec::new()
}
