//! Every setting of `[pgbouncer]`, with its default.

mod logins;
mod needless;
mod pools;
mod sockets;

use super::definition::Definition;

pub(super) const ALL: &[&[Definition]] = &[
    sockets::SOCKETS,
    sockets::PROCESS,
    pools::POOLS,
    pools::TIMEOUTS,
    logins::LOGINS,
    logins::TLS,
    needless::NEEDLESS,
];

pub(super) const POOL_MODES: &[&str] = &["session", "transaction", "statement"];
