//! One limit, and the keys that are waiting for room under it.

use std::collections::VecDeque;

use crate::{Budget, GroupKind, Wait};

pub(crate) struct Gate {
    pub(crate) limit: u32,
    /// How much of the limit is this process's, while another has the rest.
    pub(crate) allowance: u32,
    pub(crate) used: u32,
    /// Of what is used, the sockets that are not closing.
    pub(crate) kept: u32,
    /// Between calls, keys stand here only while the gate is shut, so nobody can pass them.
    pub(crate) line: VecDeque<usize>,
}

impl Gate {
    pub(crate) fn new(limit: Option<u32>) -> Self {
        let limit = limit.unwrap_or(u32::MAX);
        Self { limit, allowance: u32::MAX, used: 0, kept: 0, line: VecDeque::new() }
    }

    /// While budgets are shared, nobody knows yet what another process has of a new one.
    pub(crate) fn closed_if(self, is_shared: bool) -> Self {
        Self { allowance: if is_shared { 0 } else { u32::MAX }, ..self }
    }

    pub(crate) fn allowed(&self) -> u32 {
        if self.limit == u32::MAX { u32::MAX } else { self.limit.min(self.allowance) }
    }

    /// Tells whether that is a change.
    pub(crate) fn set_limit(&mut self, limit: Option<u32>) -> bool {
        let limit = limit.unwrap_or(u32::MAX);
        std::mem::replace(&mut self.limit, limit) != limit
    }

    pub(crate) fn has_room(&self) -> bool {
        self.used < self.allowed()
    }

    /// Only a limit or an allowance that has been lowered can be.
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.kept > self.allowed()
    }
}

impl From<Budget> for Gate {
    fn from(budget: Budget) -> Self {
        Self::new(budget.connections)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Key,
    Group(GroupKind),
    Server,
    Backend,
}

impl Scope {
    /// From the narrowest to the widest.
    pub(crate) const ALL: [Self; 6] = [
        Self::Key,
        Self::Group(GroupKind::Pool),
        Self::Group(GroupKind::Database),
        Self::Group(GroupKind::User),
        Self::Server,
        Self::Backend,
    ];
}

/// Names one of the gates that a key has to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Sockets(Scope),
    /// The server's dials in flight, and its back-off.
    Dials,
}

impl Limit {
    /// Whether keys that wait here need another key to give up a connection.
    pub(crate) fn starves(self) -> bool {
        matches!(self, Self::Sockets(scope) if scope != Scope::Key)
    }
}

impl From<Limit> for Wait {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Sockets(Scope::Key) => Self::PoolConnectionLimit,
            Limit::Sockets(Scope::Group(kind)) => kind.into(),
            Limit::Sockets(Scope::Server) => Self::ServerConnectionLimit,
            Limit::Sockets(Scope::Backend) => Self::BackendConnectionLimit,
            Limit::Dials => Self::DialLimit,
        }
    }
}
