//! Why things happen. Each variant's name, in snake case, is a metric's label value.

use strum::{IntoStaticStr, VariantArray};

/// Where a lease came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// A connection that had served nobody.
    New,
    OwnIdle,
    OwnSafe,
    /// Either list of another worker.
    Sibling,
    /// The connection that is kept for this client alone.
    Private,
    /// A share of a connection whose capacity is above one.
    Multiplexed,
}

/// Why a checkout got nothing at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Miss {
    NoneIdle,
    /// Some are idle, but the request takes only a new connection.
    NoneNew,
    /// Some are idle, but reuse has not worked on any of them yet.
    NoneSafe,
    /// Some are idle, but for so long that the server may be closing them.
    NoneRecent,
    /// A limit on leases forbids taking one, idle or not.
    LeaseLimit,
}

/// What a waiter is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Wait {
    /// A connection is on its way.
    Connecting,
    /// The server has as many dials in flight as it may.
    DialLimit,
    /// The last dial failed, and the next is not due yet.
    BackOff,
    PoolConnectionLimit,
    DatabaseConnectionLimit,
    UserConnectionLimit,
    ServerConnectionLimit,
    BackendConnectionLimit,
    ServerLeaseLimit,
    BackendLeaseLimit,
    /// A server's first health check, or the first lookup of its name.
    FirstCheck,
    /// No server has the role that the work needs.
    NoServer,
    /// An operator has paused the backend or the database.
    Paused,
}

impl Wait {
    /// Whether others hold all that a limit allows.
    pub fn is_at_limit(self) -> bool {
        use Wait::*;
        match self {
            Connecting | DialLimit | BackOff | FirstCheck | NoServer | Paused => false,
            PoolConnectionLimit
            | DatabaseConnectionLimit
            | UserConnectionLimit
            | ServerConnectionLimit
            | BackendConnectionLimit
            | ServerLeaseLimit
            | BackendLeaseLimit => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum DialReason {
    Demand,
    WarmMinimum,
}

/// What a failed dial says about the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    /// The server is down or silent. Dials to it back off, whatever their key.
    Unreachable,
    /// The server has no room just now. The key backs off, and everyone keeps waiting.
    Busy,
    /// Like `Busy`, but this host has no descriptor. Trying troubles no server, so the pause stays
    /// short: a key whose pause grew would lose every freed descriptor to the others.
    Exhausted,
    /// This host has no local port left for the server. Only waiters who have another to try fail.
    NoPort,
    /// The server refuses this identity. Waiters fail, unless an open connection can still serve them.
    Rejected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum CloseReason {
    IdleTimeout,
    MaxLifetime,
    /// A budget was full, and a waiter could not use this connection.
    MakeRoom,
    /// Many were idle, and yet another had to be dialled.
    Surplus,
    /// A limit was lowered to fewer than were open.
    OverLimit,
    /// The process is out of descriptors.
    Shed,
    /// Its key is no longer in use, or the connections that it had were to be replaced.
    Retired,
    /// It was private, and its client has gone.
    OwnerGone,
    /// The server closed it while it was idle.
    ClosedWhileIdle,
    /// The server sent bytes that nothing had asked for.
    StrayBytes,
    /// The exchange ended well, but on terms that rule out another.
    NotReusable,
    /// The server closed or reset it in the middle of an exchange.
    ServerLost,
    ServerTimeout,
    /// The server broke the protocol.
    ProtocolError,
    /// It could not be given the state that its next client needs.
    ResetFailed,
    /// Its client left or failed in the middle of an exchange.
    Abandoned,
}
