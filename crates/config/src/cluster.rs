//! Which of a PostgreSQL backend's servers clients use, and how their roles are found out.

use crate::postgres::Backend;
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    /// `None` is left to [`Backend::target`].
    pub target: Option<Target>,
    pub monitor: Option<Monitor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Primary,
    Standby,
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Monitor {}

impl Backend {
    pub fn target(&self) -> Target {
        let is_lone = self.pooling.servers.len() == 1;
        self.cluster.target.unwrap_or(if is_lone { Target::Any } else { Target::Primary })
    }
}

pub(crate) fn violations(_table: &KeyPath, _backend: &Backend) -> Vec<Violation> {
    Vec::new()
}
