//! A client connection, as a protocol gets it.

use std::any::Any;
use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Instant;
use std::{fmt, io};

use stillwell_net::{Accepted, Deadline, Peer, Stream, Task};
use stillwell_pool::Turn;

use super::admission::Door;
use super::cards::Filed;
use super::{Card, HalfClose, NotAdmitted, Order, Origin, Service};
use crate::descriptors;
use crate::runtime::Shared;

/// Clients that hold a server connection, or are about to. Descriptors are the whole process's.
static SERVERS_HELD: AtomicUsize = AtomicUsize::new(0);

/// Dropping it closes the connection and gives up its place under `max_clients`.
pub struct Client {
    pub stream: Stream,
    /// The task's one timer, for whatever it is waiting for.
    pub deadline: Deadline,
    /// Unique in this process.
    pub id: u64,
    pub card: Rc<Card>,
    /// What a PROXY header says that the client connected to.
    pub(super) destination: Option<Box<SocketAddr>>,
    _filed: Filed,
}

impl Client {
    pub(super) fn new(accepted: Accepted, presence: Presence) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let card = Rc::new(Card::new(id, accepted.peer, presence));
        Ok(Self {
            stream: accepted.into_stream()?,
            deadline: Deadline::new(),
            id,
            _filed: Filed::new(&card),
            card,
            destination: None,
        })
    }

    /// Makes the task that has the client from now on.
    pub(super) fn spawn<F: Future<Output = ()> + 'static>(self, task: impl FnOnce(Self) -> F) {
        let card = Rc::clone(&self.card);
        card.task.set(Task::spawn(task(self)));
    }

    /// The client itself, if a PROXY header has named it.
    pub fn peer(&self) -> Peer {
        self.card.peer.get()
    }

    /// Its listener's present service, once after each [`Order::Renew`]. A client is to move to
    /// that before it begins anything new.
    #[inline]
    pub fn renewed<S: Service>(&self) -> Option<Arc<S>> {
        if !self.card.has(Order::Renew) {
            return None;
        }
        self.card.take(Order::Renew);
        self.card.subject.set(0);
        (self.door().host() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Costs a system call, so it is asked once, and only if something needs it.
    pub fn origin(&self) -> Origin {
        Origin {
            source: if let Peer::Ip(address) = self.peer() { Some(address) } else { None },
            destination: self
                .destination
                .as_deref()
                .copied()
                .or_else(|| self.stream.local_address()),
            is_tls: self.stream.is_tls(),
            tls: self.stream.tls_terms(),
            server_name: self
                .stream
                .server_name()
                .map(|name| name.trim_end_matches('.').to_owned()),
            subject: self.stream.client_certificate(),
        }
    }

    /// For what any stranger can cause: a listener logs one such failure every few seconds, and the
    /// rest only when debugging.
    pub fn log_failure(&self, what: &str, cause: &dyn fmt::Display) {
        let Door { protocol, name: listener, failures_logged, .. } = &**self.door();
        let (peer, error) = (self.peer(), cause.to_string());
        if failures_logged.allows(Instant::now()) {
            tracing::info!(%protocol, %listener, %peer, ?error, "{what}");
        } else {
            tracing::debug!(%protocol, %listener, %peer, ?error, "{what}");
        }
    }

    pub(super) fn door(&self) -> &Arc<Door> {
        self.card.door()
    }

    /// Takes a place under `max_clients`, waiting for one if the listener allows. A wait moves
    /// [`Self::deadline`].
    ///
    /// With [`HalfClose::Allowed`], call this before reading anything.
    pub async fn admit(&mut self, half_close: HalfClose) -> Result<(), NotAdmitted> {
        let Self { card, stream, deadline, .. } = self;
        if !card.presence.is_seated.get() {
            card.door().admit(card, stream, deadline, half_close).await?;
        }
        Ok(())
    }

    /// Ready if this client, which has nothing under way since `idle_since`, should be closed
    /// because descriptors have run out. Only for protocols whose clients expect such a close.
    #[inline]
    pub fn poll_shed(&mut self, idle_since: Instant) -> Poll<()> {
        self.card.is_volunteer.set(true);
        if descriptors::must_leave(idle_since) {
            self.door().shed.count();
            return Poll::Ready(());
        }
        Poll::Pending
    }

    /// It will not [be shed](Self::poll_shed), and so need not be woken for that.
    pub fn stay(&self) {
        self.card.is_volunteer.set(false);
    }
}

impl Drop for Client {
    /// The card may outlive the task, whose number then passes to another.
    fn drop(&mut self) {
        self.card.task.set(Task::NONE);
    }
}

/// What a client is counted in, from the moment that it is accepted.
pub(super) struct Presence {
    pub(super) door: Arc<Door>,
    worker: u16,
    pub(super) is_seated: Cell<bool>,
    pub(super) has_common_seat: Cell<bool>,
    /// Of a long wait for one of those, until its queue has heard what came of it. That for a
    /// common seat is marked.
    pub(super) turn: Cell<Option<Turn>>,
}

impl Presence {
    pub(super) fn new(door: Arc<Door>, worker: usize) -> Self {
        if door.clients_hold_servers {
            SERVERS_HELD.fetch_add(1, Ordering::Relaxed);
        }
        let (is_seated, has_common_seat, turn) = Default::default();
        Self { door, worker: worker as u16, is_seated, has_common_seat, turn }
    }

    /// How many descriptors all clients have, or are sure to need.
    pub(super) fn descriptors(shared: &Shared) -> usize {
        shared.workers.loads().sum::<usize>() + SERVERS_HELD.load(Ordering::Relaxed)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.door.shared.workers.unassign(self.worker as usize);
        if self.door.clients_hold_servers {
            SERVERS_HELD.fetch_sub(1, Ordering::Relaxed);
        }
        self.end_turn();
        if self.is_seated.get() {
            self.door.vacate();
        }
        if self.has_common_seat.get() {
            self.door.shared.seats.seats.give_back();
        }
    }
}
