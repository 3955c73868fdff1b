//! What a client is doing, and what it has been told to do.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde::Serialize;
use stillwell_net::{Peer, Task};
use strum::IntoStaticStr;

use super::admission::Door;
use super::client::Presence;
use crate::log::Line;
use crate::operations::{ClientRow, Seconds};

/// Lets a time take half the room of an `Instant`, since every idle client has a card.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A client's task writes its card, and its worker reads it when an operator asks. So a request
/// pays a few stores to one cache line, which no other thread ever touches.
#[repr(C)]
pub struct Card {
    activity: Cell<Activity>,
    orders: Cell<u8>,
    /// It leaves when it is idle and descriptors have run out.
    pub(super) is_volunteer: Cell<bool>,
    /// Its note is a [`Keepsake`].
    has_keepsake: Cell<bool>,
    pub(super) task: Cell<Task>,
    since: Cell<Instant>,
    /// 0 for none.
    connection: Cell<u64>,
    /// See [`Self::note_on`].
    pub(super) subject: Cell<usize>,
    pub(super) id: u64,
    pub(super) peer: Cell<Peer>,
    pub(super) presence: Presence,
    /// Since [`EPOCH`], in nanoseconds.
    connected: u64,
    note: Cell<Option<Rc<dyn Note>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// In a handshake or a login, or before its first request.
    Opening,
    /// For a seat under `max_clients`.
    WaitingForSeat,
    Idle,
    /// For a server connection.
    Waiting,
    Active,
    IdleInTransaction,
    /// Between transactions, with a server connection that it keeps.
    Pinned,
    /// Bytes pass both ways unread.
    Tunnel,
}

/// A client's task is woken when it is given one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Order {
    /// Its listener has another service: see [`Client::renewed`](super::Client::renewed).
    Renew = 1,
    /// Close the connection as soon as that cuts nothing short.
    Leave = 2,
    /// Close it now: see [`Service::KILL_GRACE`](super::Service::KILL_GRACE).
    Kill = 4,
}

/// What only its protocol knows of a client.
pub trait Note: Any {
    fn fill(&self, row: &mut ClientRow);
}

/// Takes the place of a card's note and holds that, so that only those who keep something pay for it.
struct Keepsake {
    value: Rc<dyn Any>,
    note: RefCell<Option<Rc<dyn Note>>>,
}

impl Note for Keepsake {
    fn fill(&self, row: &mut ClientRow) {
        self.note.borrow().iter().for_each(|note| note.fill(row));
    }
}

impl Card {
    pub(super) fn new(id: u64, peer: Peer, presence: Presence) -> Self {
        let (epoch, now) = (*EPOCH, Instant::now());
        Self {
            activity: Cell::new(Activity::Opening),
            orders: Cell::new(if presence.door.is_closed() { Order::Leave as u8 } else { 0 }),
            is_volunteer: Cell::new(false),
            has_keepsake: Cell::new(false),
            task: Cell::new(Task::NONE),
            since: Cell::new(now),
            connection: Cell::new(0),
            subject: Cell::new(0),
            id,
            peer: Cell::new(peer),
            presence,
            connected: now.saturating_duration_since(epoch).as_nanos() as u64,
            note: Cell::new(None),
        }
    }

    pub fn peer(&self) -> Peer {
        self.peer.get()
    }

    #[inline]
    pub fn begin(&self, activity: Activity, since: Instant) {
        self.activity.set(activity);
        self.since.set(since);
    }

    /// It is [`Activity::Active`] on the connection with that [id](crate::Lease::connection_id).
    #[inline]
    pub fn hold(&self, connection: u64, since: Instant) {
        self.connection.set(connection);
        self.begin(Activity::Active, since);
    }

    /// It has no server connection any more, and goes on with what it was doing.
    #[inline]
    pub fn let_go(&self) {
        self.connection.set(0);
    }

    /// It is [`Activity::Idle`], and has no server connection.
    #[inline]
    pub fn rest(&self, since: Instant) {
        self.connection.set(0);
        self.begin(Activity::Idle, since);
    }

    #[inline]
    pub fn activity(&self) -> Activity {
        self.activity.get()
    }

    /// When its present activity began.
    #[inline]
    pub fn since(&self) -> Instant {
        self.since.get()
    }

    pub fn connected(&self) -> Instant {
        *EPOCH + Duration::from_nanos(self.connected)
    }

    pub fn set_note(&self, note: Rc<dyn Note>) {
        match self.keepsake() {
            Some(keepsake) => _ = keepsake.note.replace(Some(note)),
            None => self.note.set(Some(note)),
        }
    }

    /// Sets a note about `subject`, unless the last was about that too. A subject is known by its
    /// address, so it must last until the client is [renewed](super::Client::renewed).
    #[inline]
    pub fn note_on<T>(&self, subject: &T, note: impl FnOnce() -> Rc<dyn Note>) {
        let subject = std::ptr::from_ref(subject).addr();
        if self.subject.replace(subject) != subject {
            self.set_note(note());
        }
    }

    /// What its protocol keeps for as long as it is connected. There is room for one value.
    pub fn keep<T: Any>(&self, first: impl FnOnce() -> T) -> Option<Rc<T>> {
        if !self.has_keepsake.replace(true) {
            let keepsake = Keepsake { value: Rc::new(first()), note: self.note.take().into() };
            self.note.set(Some(Rc::new(keepsake)));
        }
        self.kept()
    }

    #[inline]
    pub fn kept<T: Any>(&self) -> Option<Rc<T>> {
        Rc::clone(&self.keepsake()?.value).downcast().ok()
    }

    #[inline]
    fn keepsake(&self) -> Option<Rc<Keepsake>> {
        let note = self.has_keepsake.get().then(|| self.note.take())??;
        self.note.set(Some(Rc::clone(&note)));
        (note as Rc<dyn Any>).downcast().ok()
    }

    /// Gives it [`Order::Leave`].
    pub fn dismiss(&self) {
        self.give(Order::Leave);
    }

    /// Its listener's.
    pub fn figures(&self) -> &crate::Figures {
        &self.door().figures
    }

    pub fn clients_of_listener(&self) -> u64 {
        self.door().clients()
    }

    pub fn clients_of_process(&self) -> u64 {
        self.door().shared.workers.loads().sum::<usize>() as u64
    }

    pub fn has_access_log(&self) -> bool {
        self.door().terms().access_log.is_some()
    }

    /// Writes to the access log that its listener has now, if any. That is a look-up, so whoever
    /// logs each request keeps an [`AccessLog`](crate::log::AccessLog).
    pub fn log_access(&self, subject: &str, fill: impl FnOnce(&mut Line)) {
        if let Some(log) = &self.door().terms().access_log {
            log.write(self, subject, fill);
        }
    }

    /// The `ending` in an access log of what was under way when its task was dropped.
    pub fn interruption(&self) -> &'static str {
        if self.has(Order::Kill) { "killed" } else { "shutdown" }
    }

    pub(crate) fn introduce(&self, line: &mut Line) {
        line.text("protocol", self.door().protocol).text("listener", &self.door().name);
        line.display("client", self.peer.get()).number("client_id", self.id);
    }

    #[inline]
    pub fn has_orders(&self) -> bool {
        self.orders.get() != 0
    }

    #[inline]
    pub fn has(&self, order: Order) -> bool {
        self.orders.get() & order as u8 != 0
    }

    /// What [`Client::renewed`](super::Client::renewed) would give. The order stays.
    #[inline]
    pub fn renewal<S: super::Service>(&self) -> Option<Arc<S>> {
        let host = self.has(Order::Renew).then(|| self.door().host())?;
        (host as Arc<dyn std::any::Any + Send + Sync>).downcast().ok()
    }

    pub(super) fn give(&self, order: Order) {
        self.orders.set(self.orders.get() | order as u8);
        self.task.get().wake();
    }

    /// Tells whether it had that order.
    pub(super) fn take(&self, order: Order) -> bool {
        self.orders.replace(self.orders.get() & !(order as u8)) & order as u8 != 0
    }

    pub(super) fn door(&self) -> &Arc<Door> {
        &self.presence.door
    }

    pub(super) fn row(&self, now: Instant) -> ClientRow {
        let mut row = ClientRow {
            id: self.id,
            protocol: self.door().protocol,
            listener: self.door().name.clone(),
            peer: self.peer.get().to_string(),
            state: self.activity.get(),
            state_for: Seconds(now.saturating_duration_since(self.since.get())),
            connected_for: Seconds(now.saturating_duration_since(self.connected())),
            connection: Some(self.connection.get()).filter(|&id| id != 0),
            held_for: None,
            other_connections: Vec::new(),
            streams: None,
            backend: None,
            database: None,
            user: None,
            application: None,
            process: None,
        };
        let note = self.note.take();
        note.iter().for_each(|note| note.fill(&mut row));
        self.note.set(note);
        row.held_for = row.connection.map(|_| row.held_for.unwrap_or(row.state_for));
        row
    }
}
