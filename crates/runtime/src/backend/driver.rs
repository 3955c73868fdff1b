//! What a protocol tells the runtime about its server connections.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::{error, io};

use stillwell_net::Stream;
use stillwell_pool::{Cargo, CloseReason, Fault};

use super::multiplexed::{Keeper, Multiplexed};

/// The server side of a protocol. Servers are named by their slot in the pool.
pub trait Driver: Send + Sync + Sized + 'static {
    /// What besides the server makes two connections interchangeable.
    type Identity: Send + Sync + 'static;
    type Link: Link;
    /// What the protocol remembers about one connection.
    type State: Send + 'static;
    /// Why a server that accepted the socket did not give us a usable connection.
    type Refusal: error::Error + Send + Sync + 'static;

    /// Whether a connection is listened to before it is lent. If not, whatever the server says
    /// first, even its close, is left for the client.
    const IS_READ_WHILE_IDLE: bool = true;

    /// Makes a newly connected socket ready for its first client, within `connect_timeout`.
    fn greet(
        &self,
        server: usize,
        identity: &Self::Identity,
        stream: Stream,
    ) -> impl Future<Output = Result<Greeted<Self>, Self::Refusal>>;

    fn fault(refusal: &Self::Refusal) -> Fault;

    /// Must not call the backend.
    fn name(_identity: &Self::Identity) -> PoolName {
        PoolName::default()
    }

    /// The id of the server's process at the other end of a connection.
    fn process(_state: &Self::State) -> Option<u32> {
        None
    }

    /// Whether a connection may be kept after `bytes` arrived while it was idle. They are then
    /// dropped, and may end in the middle of a message. Must not call the backend.
    fn tolerates(&self, _state: &mut Self::State, _bytes: &[u8]) -> bool {
        false
    }

    /// The server ended a connection after `idle_for`, with or without last words. Must not call the backend.
    fn ended_while_idle(&self, _server: usize, _state: &Self::State, _idle_for: Duration) {}

    /// `identity` has passed to another address, so what was learned under it no longer holds.
    fn renew(&self, _identity: &Self::Identity) {}

    /// An operator has asked that the connections of `identity` be replaced.
    fn note_reconnect(_identity: &Self::Identity) {}

    /// What to send before closing, if the close is to be orderly. The connection then stays in the
    /// budgets until the server has closed its end, so they hold as the server counts too.
    fn farewell(&self, _state: &Self::State, _reason: CloseReason) -> Option<&'static [u8]> {
        None
    }
}

/// What operators call the connections of one identity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolName {
    /// By the name that clients ask for.
    pub database: Option<String>,
    pub user: Option<String>,
}

/// What a lease sends and receives through.
pub trait Link: Send + 'static {
    /// `None` for the handle of a multiplexed connection, whose socket stays with its engine.
    fn socket(&mut self) -> Option<&mut Stream>;
}

impl Link for Stream {
    #[inline]
    fn socket(&mut self) -> Option<&mut Stream> {
        Some(self)
    }
}

/// A connection that is ready for its first client.
pub enum Greeted<D: Driver> {
    /// It serves one lease at a time.
    Exclusive(D::Link, D::State),
    Multiplexed(Multiplexed<D>),
}

/// A connection to a server.
pub struct Connection<D: Driver> {
    pub stream: D::Link,
    pub state: D::State,
    /// Unique in this process.
    pub(super) id: u64,
    /// Woken when something arrives while the connection is idle.
    pub(super) watch: Waker,
    /// Only in the pool's own handle of a multiplexed connection.
    pub(super) keeper: Option<Keeper<D>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError<R> {
    #[error("{0}")]
    Connect(io::Error),
    #[error("no answer within connect_timeout")]
    TimedOut,
    #[error("the server closed the new connection, or sent bytes that nothing had asked for")]
    Dropped,
    #[error("the server is out of service")]
    OutOfService,
    #[error(transparent)]
    Refused(R),
}

/// The handle to a set of interchangeable connections; see [`super::Backend::key`].
pub type Key<D> = stillwell_pool::Key<Carried<D>>;

/// What a pool carries for the driver `D`.
pub struct Carried<D>(PhantomData<fn(D)>);

impl<D: Driver> Cargo for Carried<D> {
    type Connection = Connection<D>;
    type Identity = D::Identity;
    type Error = Arc<DialError<D::Refusal>>;
}
