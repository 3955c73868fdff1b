//! What makes two connections to one server interchangeable.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use stillwell_runtime::PoolName;

use super::{Account, BySlot};
use crate::settings::Settings;
use crate::sql::Name;

/// The settings that only a startup packet can make. `post_auth_delay` is one too, but with it a
/// client could make a server look unreachable.
const FIXED_SETTINGS: [&[u8]; 5] = [
    b"ignore_system_indexes",
    b"jit_debugging_support",
    b"jit_profiling_support",
    b"log_connections",
    b"log_disconnections",
];

pub(crate) struct Identity {
    pub(super) account: Arc<Account>,
    pub(super) terms: Terms,
    /// For the startup packet.
    pub(super) fixed: Settings,
    /// A server has let a connection in with these settings.
    pub(super) is_accepted: AtomicBool,
    /// The settings that its `connect_query` last left.
    pub(super) presets: Mutex<Settings>,
    /// When an operator last had its connections replaced.
    pub(super) reconnected: Mutex<Option<Instant>>,
    /// For each server, the addresses at which its connections may be.
    pub(super) reached: BySlot<Mutex<HashSet<SocketAddr>>>,
}

/// What tells a pool from others that have the same names on the servers.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Terms {
    /// By the name that clients ask for, which is that of its table if it has one.
    pub(crate) database: Name,
    /// That table names the user.
    pub(crate) forces_user: bool,
    pub(crate) connect_query: Option<Arc<str>>,
    /// Its connections to all servers share one `pool_size`.
    pub(crate) is_round_robin: bool,
}

impl Terms {
    pub(crate) fn pool_name(&self, user: &[u8]) -> PoolName {
        let text = |name: &[u8]| Some(String::from_utf8_lossy(name).into_owned());
        PoolName { database: text(&self.database), user: text(user) }
    }
}

impl Identity {
    pub(super) fn new(account: Arc<Account>, terms: Terms, fixed: Settings) -> Self {
        let (is_accepted, presets, reconnected, reached) = Default::default();
        Self { account, terms, fixed, is_accepted, presets, reconnected, reached }
    }

    pub(super) fn name(&self) -> PoolName {
        self.terms.pool_name(&self.account.names.user)
    }
}

/// Parts a client's startup parameters into those that are fixed at login, and those that can be
/// replayed on any connection.
pub(crate) fn part_fixed(settings: &Settings) -> (Settings, Cow<'_, Settings>) {
    if settings.iter().all(|(name, _)| !FIXED_SETTINGS.contains(&name)) {
        return (Settings::default(), Cow::Borrowed(settings));
    }
    let last_values =
        FIXED_SETTINGS.into_iter().filter_map(|name| Some((name, settings.get(name)?)));
    let others = settings.iter().filter(|(name, _)| !FIXED_SETTINGS.contains(name));
    (last_values.collect(), Cow::Owned(others.collect()))
}
