//! The process's listening sockets, and the listeners that they belong to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stillwell_config::Address;
use stillwell_net::Listener;
use tokio::sync::oneshot;

use super::admission::{Door, labels};
use super::{Order, cards};
use crate::operations::{ListenerReport, ListenerRow, SocketRow};
use crate::runtime::lock;
use crate::{Metric, Runtime, Snapshot};

const DEPTH: Metric =
    Metric::new("stillwell_listener_backlog_depth", "Clients in the kernel's accept queue");
const LIMIT: Metric =
    Metric::new("stillwell_listener_backlog_limit", "The length of the kernel's accept queue");
const OVERFLOWS: Metric = Metric::new(
    "stillwell_listener_backlog_overflows_total",
    "Handshake packets that the kernel dropped, as it does when the accept queue is full",
);

#[derive(Default)]
pub(crate) struct Listeners {
    pub(super) sockets: Vec<Socket>,
    pub(super) doors: Vec<Arc<Door>>,
    /// Those that reloads have removed, for as long as they have clients.
    pub(super) former: Vec<std::sync::Weak<Door>>,
}

pub(super) struct Socket {
    pub(super) listener: Arc<Listener>,
    /// `None` if it was inherited without one.
    pub(super) purpose: Option<Purpose>,
    /// Stops whoever accepts on it when it is dropped, and is sent on if another process goes on.
    pub(super) accepting: Option<oneshot::Sender<()>>,
}

/// What a socket was bound for. It goes with the socket to the process that takes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    pub protocol: String,
    pub listener: String,
    /// As configured.
    pub address: String,
    pub v6_only: bool,
}

/// Tells whoever accepts on a socket when to stop.
pub struct Stop(pub(super) oneshot::Receiver<()>);

impl Stop {
    /// Tells whether another process goes on accepting.
    pub async fn wait(self) -> bool {
        self.0.await.is_ok()
    }
}

/// A socket that is listening.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bound {
    pub protocol: String,
    pub listener: String,
    /// With the port that the kernel chose, if the configuration says 0.
    pub address: Address,
}

impl Socket {
    pub(super) fn is_of(&self, protocol: &str, listener: &str) -> bool {
        self.purpose.as_ref().is_some_and(|it| it.protocol == protocol && it.listener == listener)
    }
}

impl Listeners {
    pub(crate) fn rows(&self) -> Vec<ListenerRow> {
        let row = |door: &Arc<Door>| {
            let sockets = self.sockets.iter().filter(|it| it.is_of(door.protocol, &door.name));
            let sockets = sockets.map(|Socket { listener, .. }| {
                let queue = listener.kernel_queue();
                SocketRow {
                    address: listener.address().to_string(),
                    backlog_depth: queue.as_ref().map(|queue| queue.depth),
                    backlog_limit: queue.as_ref().map(|queue| queue.limit),
                    overflows: queue.map(|queue| queue.overflows),
                }
            });
            ListenerRow { sockets: sockets.collect(), ..door.row() }
        };
        self.doors.iter().map(row).collect()
    }

    pub(crate) fn reports(&self) -> Vec<ListenerReport> {
        self.doors.iter().map(|door| door.report()).collect()
    }

    pub(crate) fn measure(&self, snapshot: &mut Snapshot) {
        for ListenerRow { protocol, listener, sockets, .. } in self.rows() {
            for socket in sockets {
                let labels =
                    [labels(protocol, &listener), vec![("address", socket.address)]].concat();
                if let (Some(depth), Some(limit), Some(overflows)) =
                    (socket.backlog_depth, socket.backlog_limit, socket.overflows)
                {
                    snapshot.gauge(DEPTH, labels.clone(), depth.into());
                    snapshot.gauge(LIMIT, labels.clone(), limit.into());
                    snapshot.counter(OVERFLOWS, labels, overflows.into());
                }
            }
        }
    }
}

impl Runtime {
    /// Every listening socket, in the order of the configuration.
    pub fn listeners(&self) -> Vec<Bound> {
        let bound = |(Purpose { protocol, listener, .. }, socket): (Purpose, Arc<Listener>)| {
            Bound { protocol, listener, address: socket.address().clone() }
        };
        self.sockets().into_iter().map(bound).collect()
    }

    pub fn sockets(&self) -> Vec<(Purpose, Arc<Listener>)> {
        let sockets = &lock(&self.listeners).sockets;
        sockets
            .iter()
            .filter_map(|it| Some((it.purpose.clone()?, Arc::clone(&it.listener))))
            .collect()
    }

    /// Has the next [rollout](Self::roll_out) use `socket` rather than bind its address.
    pub fn inherit(&self, socket: Listener, purpose: Option<Purpose>) {
        let socket = Socket { listener: Arc::new(socket), purpose, accepting: None };
        lock(&self.listeners).sockets.push(socket);
    }

    /// Stops accepting clients, and leaves those that there are alone.
    pub fn stop_accepting(&self) {
        let Listeners { sockets, doors, .. } = &mut *lock(&self.listeners);
        sockets.retain(|socket| !doors.iter().any(|it| socket.is_of(it.protocol, &it.name)));
    }

    /// Stops accepting clients, and orders all that there are to leave. With `is_handed_over`, the
    /// sockets are another process's now, the admin listener's too.
    pub async fn close_doors(&self, is_handed_over: bool) {
        let doors = {
            let Listeners { sockets, doors, .. } = &mut *lock(&self.listeners);
            doors.iter().for_each(|door| door.close());
            let has_door =
                |socket: &Socket| doors.iter().any(|it| socket.is_of(it.protocol, &it.name));
            for socket in sockets.extract_if(.., |socket| is_handed_over || has_door(socket)) {
                if let Some(accepting) = socket.accepting.filter(|_| is_handed_over) {
                    socket.listener.own_file(false);
                    let _ = accepting.send(());
                }
            }
            doors.clone()
        };
        self.shared.workers.on_each(move || cards::order(&doors, Order::Leave)).await;
    }
}
