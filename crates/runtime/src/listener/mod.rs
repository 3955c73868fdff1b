//! From a listening socket to a client's task.

mod accept;
mod admission;
mod card;
pub(crate) mod cards;
mod client;
mod departure;
mod origin;
mod proxied;
mod rollout;
mod seats;
mod sockets;
pub(crate) mod tally;
mod throttle;
mod waiting;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use admission::NotAdmitted;
pub use card::{Activity, Card, Note, Order};
pub use client::Client;
pub use departure::{Departure, HalfClose};
pub use origin::Origin;
pub use rollout::{Rollout, Wanted};
pub(crate) use seats::CommonSeats;
pub(crate) use sockets::Listeners;
pub use sockets::{Bound, Purpose, Stop};

/// The client side of a protocol. A reload that changes a listener gives it another.
pub trait Service: Send + Sync + 'static {
    /// Whether each client has a server connection of its own, and so takes two descriptors.
    const HOLDS_A_SERVER: bool = false;

    /// How long a task has to act on [`Order::Kill`], before it is dropped wherever it stands.
    const KILL_GRACE: Duration = Duration::ZERO;

    /// Talks to one client until it is done. The future runs on one worker, so it need not be `Send`.
    ///
    /// It lives as long as the client, so keep it small: see [`stillwell_net::recycled`].
    fn serve(self: Arc<Self>, client: Client) -> impl Future<Output = ()> + 'static;
}

/// A [`Service`] of any protocol.
trait Host: Any + Send + Sync {
    fn host(self: Arc<Self>, client: Client);
}

impl<S: Service> Host for S {
    fn host(self: Arc<Self>, client: Client) {
        client.spawn(|client| self.serve(client));
    }
}
