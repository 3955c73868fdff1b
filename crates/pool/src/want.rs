//! What a checkout asks for.

use std::time::Duration;

/// Which connections a request can use, and how it waits for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Want {
    pub accept: Accept,
    pub prefer: Prefer,
    pub patience: Patience,
    /// Takes this client's private connection first, if it still has one.
    pub owner: Option<u64>,
}

impl Want {
    /// Any connection, waited for until the deadline.
    pub const ANY: Self = Self {
        accept: Accept::Any,
        prefer: Prefer::Safe,
        patience: Patience::UntilDeadline,
        owner: None,
    };
}

/// Every kind accepts a connection that has just been dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    /// Only one that has served nobody, and was dialled at most a second ago.
    Fresh,
    /// One that has been reused before.
    Safe,
    /// One that has been idle for no longer than this.
    Recent(Duration),
    Any,
}

impl Accept {
    pub(crate) const KINDS: usize = 4;
    /// A connection that waited longer for its first request is as doubtful as any idle one.
    pub const FRESH_FOR: Duration = Duration::from_secs(1);

    pub(crate) fn kind(self) -> usize {
        match self {
            Self::Fresh => 0,
            Self::Safe => 1,
            Self::Recent(_) => 2,
            Self::Any => 3,
        }
    }
}

/// Which list is searched first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefer {
    /// Those that have served once, so that they can prove themselves.
    Idle,
    /// Those that have been reused before.
    Safe,
}

/// What a waiter does when its server proves unreachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Fails at once: it has another server to try.
    None,
    /// Fails unless its key has an open connection that may come free.
    WhileConnected,
    /// The same, and also when the server has no room.
    WhileAdmitted,
    /// Waits for the server to come back.
    UntilDeadline,
}
