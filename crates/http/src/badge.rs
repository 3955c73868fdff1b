//! Keeping a client's card true, whether it has one request at a time or many.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use slab::Slab;
use stillwell_runtime::operations::{ClientRow, Seconds};
use stillwell_runtime::{Activity, Card, Note, Order};

use crate::backend::Backend;

/// A request's part in its client's card.
#[derive(Clone, Copy)]
pub(crate) struct Badge<'a> {
    pub(crate) card: &'a Card,
    stream: Option<&'a StreamEntry>,
}

impl<'a> Badge<'a> {
    #[inline]
    pub(crate) fn of_connection(card: &'a Card) -> Self {
        Self { card, stream: None }
    }

    /// Whether this response is to end its connection. HTTP/2 has GOAWAY for that.
    #[inline]
    pub(crate) fn is_last(self) -> bool {
        self.card.has(Order::Leave) && self.stream.is_none()
    }

    #[inline]
    pub(crate) fn head_for(self, backend: &Backend) {
        let note = || BackendName::of(backend.members.roster().name());
        match self.stream {
            None => self.card.note_on(backend, || note()),
            Some(stream) => stream.change(|it| it.backend = Some(note())),
        }
    }

    #[inline]
    pub(crate) fn begin(self, activity: Activity, since: Instant) {
        match self.stream {
            None => self.card.begin(activity, since),
            Some(stream) => stream.begin(activity, since),
        }
    }

    #[inline]
    pub(crate) fn hold(self, connection: u64, since: Instant) {
        match self.stream {
            None => self.card.hold(connection, since),
            Some(stream) => {
                stream.begin(Activity::Active, since);
                stream.change(|it| it.connection = Some(connection));
            }
        }
    }

    #[inline]
    pub(crate) fn let_go(self) {
        match self.stream {
            None => self.card.let_go(),
            Some(stream) => stream.change(|it| it.connection = None),
        }
    }
}

/// The note of a client with one request at a time: the backend of its latest.
pub(crate) struct BackendName(String);

impl BackendName {
    /// A worker's clients share one for each name, so noting it allocates nothing.
    #[inline(never)]
    pub(crate) fn of(name: &str) -> Rc<Self> {
        thread_local!(static KNOWN: RefCell<BTreeMap<String, Rc<BackendName>>> = RefCell::default());
        /// Reloads may bring ever new names.
        const MOST_KEPT: usize = 4096;
        KNOWN.with_borrow_mut(|known| {
            known.get(name).cloned().unwrap_or_else(|| {
                if known.len() >= MOST_KEPT {
                    known.clear();
                }
                Rc::clone(known.entry(name.to_owned()).or_insert(Rc::new(Self(name.to_owned()))))
            })
        })
    }
}

impl Note for BackendName {
    fn fill(&self, row: &mut ClientRow) {
        row.backend = Some(self.0.clone());
    }
}

/// The note of an HTTP/2 client. It counts as waiting while any of its streams does.
#[derive(Default)]
pub(crate) struct Streams {
    all: RefCell<Slab<Stream>>,
    waiting: Cell<usize>,
}

struct Stream {
    is_waiting: bool,
    since: Instant,
    connection: Option<u64>,
    backend: Option<Rc<BackendName>>,
}

impl Streams {
    pub(crate) fn count(&self) -> usize {
        self.all.borrow().len()
    }

    fn show(&self, card: &Card, now: impl FnOnce() -> Instant) {
        let activity = match (self.count(), self.waiting.get()) {
            (0, _) => Activity::Idle,
            (_, 0) => Activity::Active,
            _ => Activity::Waiting,
        };
        if card.activity() != activity {
            card.begin(activity, now());
        }
    }
}

impl Note for Streams {
    /// The row tells of the stream that has waited longest, or else been served longest.
    fn fill(&self, row: &mut ClientRow) {
        let all = self.all.borrow();
        let mut streams: Vec<_> = all.iter().map(|(_, stream)| stream).collect();
        streams.sort_by_key(|stream| (!stream.is_waiting, stream.since));
        row.streams = Some(streams.len() as u32);
        streams.first().inspect(|stream| row.state_for = Seconds(stream.since.elapsed()));
        streams.iter().find_map(|stream| stream.backend.as_ref()).inspect(|it| it.fill(row));
        let mut held = streams.iter().filter_map(|it| Some((it.connection?, it.since)));
        let Some((longest, since)) = held.next() else { return };
        (row.connection, row.held_for) = (Some(longest), Some(Seconds(since.elapsed())));
        row.other_connections.extend(held.map(|(id, _)| id).filter(|&id| id != longest));
        row.other_connections.sort_unstable();
        row.other_connections.dedup();
    }
}

/// Counts one stream among its connection's.
pub(crate) struct StreamEntry {
    card: Rc<Card>,
    streams: Rc<Streams>,
    key: usize,
}

impl StreamEntry {
    /// For how long it has been waiting for a server connection, if it is.
    pub(crate) fn waiting_for(&self) -> Option<Duration> {
        let stream = &self.streams.all.borrow()[self.key];
        stream.is_waiting.then(|| stream.since.elapsed())
    }

    /// The card hears of it when its request [begins](Badge::begin).
    pub(crate) fn new(card: &Rc<Card>, streams: &Rc<Streams>) -> Self {
        let stream =
            Stream { is_waiting: false, since: card.since(), connection: None, backend: None };
        let key = streams.all.borrow_mut().insert(stream);
        Self { card: Rc::clone(card), streams: Rc::clone(streams), key }
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.streams.count() == 1
    }

    pub(crate) fn badge(&self) -> Badge<'_> {
        Badge { card: &self.card, stream: Some(self) }
    }

    #[inline(never)]
    fn begin(&self, activity: Activity, since: Instant) {
        let (is_waiting, waiting) = (activity == Activity::Waiting, &self.streams.waiting);
        self.change(|stream| {
            waiting
                .update(|count| count + usize::from(is_waiting) - usize::from(stream.is_waiting));
            (stream.is_waiting, stream.since) = (is_waiting, since);
        });
        self.streams.show(&self.card, || since);
    }

    #[inline(never)]
    fn change(&self, change: impl FnOnce(&mut Stream)) {
        if let Some(stream) = self.streams.all.borrow_mut().get_mut(self.key) {
            change(stream);
        }
    }
}

impl Drop for StreamEntry {
    fn drop(&mut self) {
        let stream = self.streams.all.borrow_mut().try_remove(self.key);
        let was_waiting = stream.is_some_and(|stream| stream.is_waiting);
        self.streams.waiting.update(|count| count - usize::from(was_waiting));
        self.streams.show(&self.card, Instant::now);
    }
}
