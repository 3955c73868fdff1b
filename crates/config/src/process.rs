//! Who the process is, and how it ends.

use std::path::PathBuf;
use std::time::Duration;

use crate::{KeyPath, Violation};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// A name or a number, as is `group`.
    pub user: Option<String>,
    pub group: Option<String>,
    pub pid_file: Option<PathBuf>,
}

impl Process {
    pub(crate) fn violation(&self) -> Option<Violation> {
        let [user, group] = ["user", "group"].map(|key| KeyPath::of(&[key]));
        let is_broken = self.group.is_some() && self.user.is_none();
        is_broken.then(|| Violation::new(group, "`group` needs a `user`").related(user))
    }
}

/// The `[drain]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drain {
    /// For how long clients are still accepted once the process is no longer ready.
    pub delay: Duration,
    /// Counted from the end of `delay`.
    pub timeout: Duration,
    /// Takes the place of both when another process has taken over.
    pub upgrade_timeout: Option<Duration>,
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            delay: Duration::ZERO,
            timeout: Duration::from_secs(30),
            upgrade_timeout: Some(Duration::from_hours(1)),
        }
    }
}
