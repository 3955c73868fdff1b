//! The lines that wait for one destination.

mod scribe;

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak, mpsc};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::device::Place;
use crate::runtime::lock;
use crate::{StartError, worker};

/// The main log's, and those of the workers, which share them if there are more.
pub(super) const LANES: usize = 65;
/// The bytes that one lane holds. Further lines are dropped.
const CAPACITY: usize = 2 << 20;
/// So many bytes are worth a write without waiting for more.
const BATCH: usize = 64 << 10;

/// A spool outlasts its outlet until it is empty.
static KNOWN: Mutex<Vec<(Weak<Outlet>, Weak<Spool>)>> = Mutex::new(Vec::new());

pub(super) fn all() -> Vec<Arc<Spool>> {
    lock(&KNOWN).iter().filter_map(|(_, spool)| spool.upgrade()).collect()
}

/// Lines of one lane keep their order, and can't crowd out those of another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Lane(pub(super) usize);

impl Lane {
    /// Its lines are written at once.
    pub(super) const MAIN: Self = Self(0);

    pub(super) fn of_this_worker() -> Self {
        Self(1 + worker::current() % (LANES - 1))
    }
}

/// Keeps a destination open.
pub(super) struct Outlet(Arc<Spool>);

impl Outlet {
    /// The one that there is, or else a new one, which has `until` then to report a failure to open.
    pub(super) fn to(place: Place, until: Instant) -> Result<Arc<Self>, StartError> {
        let mut known = lock(&KNOWN);
        known.retain(|(_, spool)| spool.strong_count() > 0);
        let mut open = known.iter().filter_map(|(outlet, _)| outlet.upgrade());
        if let Some(outlet) = open.find(|outlet| outlet.0.place == place) {
            return Ok(outlet);
        }
        let (spool, (report, opened)) = (Arc::new(Spool::new(place)), mpsc::sync_channel(1));
        let outlet = Arc::new(Self(Arc::clone(&spool)));
        let started = thread::Builder::new().name("log".to_owned());
        let started = started.spawn(move || scribe::run(&spool, &report));
        let _ = outlet.0.scribe.set(started.map_err(StartError::Thread)?.thread().clone());
        known.push((Arc::downgrade(&outlet), Arc::downgrade(&outlet.0)));
        drop(known);
        match opened.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(Err(error)) => {
                Err(StartError::Log { destination: outlet.0.place.to_string(), error })
            }
            _ => Ok(outlet),
        }
    }

    /// Tells whether there was room.
    pub(super) fn offer(&self, lane: Lane, line: &[u8]) -> bool {
        let mut waiting = lock(&self.0.lanes[lane.0]);
        let (before, after) = (waiting.len(), waiting.len() + line.len());
        if after > CAPACITY {
            return false;
        }
        waiting.extend_from_slice(line);
        drop(waiting);
        if lane == Lane::MAIN || before < BATCH && after >= BATCH {
            self.0.hurry();
        } else if before == 0 {
            self.0.wake();
        }
        true
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.hurry();
    }
}

pub(super) struct Spool {
    place: Place,
    /// Whole lines. A lock is held only to copy one in, or to swap the buffer for an empty one.
    lanes: [CachePadded<Mutex<Vec<u8>>>; LANES],
    scribe: OnceLock<Thread>,
    is_urgent: AtomicBool,
    must_reopen: AtomicBool,
    /// No more lines will come.
    is_closed: AtomicBool,
    flushes_asked: AtomicU64,
    flushes_done: Mutex<u64>,
    has_flushed: Condvar,
}

impl Spool {
    fn new(place: Place) -> Self {
        Self {
            place,
            lanes: std::array::from_fn(|_| CachePadded::default()),
            scribe: OnceLock::new(),
            is_urgent: false.into(),
            must_reopen: false.into(),
            is_closed: false.into(),
            flushes_asked: 0.into(),
            flushes_done: 0.into(),
            has_flushed: Condvar::new(),
        }
    }

    pub(super) fn reopen(&self) {
        self.must_reopen.store(true, SeqCst);
        self.hurry();
    }

    /// Gives a ticket for [`Self::await_flush`].
    pub(super) fn ask_for_flush(&self) -> u64 {
        let ticket = self.flushes_asked.fetch_add(1, SeqCst) + 1;
        self.hurry();
        ticket
    }

    pub(super) fn await_flush(&self, ticket: u64, until: Instant) {
        let (done, left) = (lock(&self.flushes_done), until.duration_since(Instant::now()));
        drop(self.has_flushed.wait_timeout_while(done, left, |done| *done < ticket));
    }

    fn note_flushed(&self, ticket: u64) {
        if mem::replace(&mut *lock(&self.flushes_done), ticket) != ticket {
            self.has_flushed.notify_all();
        }
    }

    fn hurry(&self) {
        self.is_urgent.store(true, SeqCst);
        self.wake();
    }

    fn wake(&self) {
        self.scribe.get().inspect(|thread| thread.unpark());
    }
}
