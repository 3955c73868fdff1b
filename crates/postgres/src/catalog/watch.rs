//! Each database's latest catalog, and whether it must be read again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use stillwell_config::cluster::Target;
use stillwell_config::postgres::Backend;

use super::Catalog;
use super::queries::Summary;
use crate::lock;
use crate::sql::Name;

/// Logins have the catalog looked at for no more than about one part of the time in this many.
const REST_FACTOR: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Numbers the catalogs of all databases, since a reload may lead a client or a connection to another.
static GENERATIONS: AtomicU64 = AtomicU64::new(0);

/// Aligned to keep what every transaction reads off the cache line of its reference count.
#[repr(align(128))]
pub(crate) struct Watch {
    is_due: AtomicBool,
    generation: AtomicU64,
    pub(super) database: Name,
    state: Mutex<State>,
    /// Held while the server is being asked.
    pub(super) turn: tokio::sync::Mutex<()>,
}

struct State {
    catalog: Arc<Catalog>,
    /// What the server said before `catalog` was read.
    summary: Option<Arc<Summary>>,
    /// Whether the pools' connections are known to be as new as the defaults in `summary`.
    is_renewed: bool,
    invalidations: u64,
    /// How many of those came before the last reading began.
    honoured: u64,
    /// An interval has passed. One client looks, and the others carry on meanwhile.
    is_aged: bool,
    /// Until then a login is no reason to look.
    rests_until: Instant,
}

/// Why a client is to read the catalog.
pub(super) enum Duty {
    /// It may not go on before a reading has honoured so many invalidations.
    Invalidated(u64),
    Aged,
}

/// The state of a watch when a reading began.
pub(super) struct Start {
    at: Instant,
    invalidations: u64,
    pub(super) summary: Option<Arc<Summary>>,
    pub(super) is_first: bool,
}

impl Watch {
    fn new(database: Name) -> Self {
        let state = State {
            catalog: Arc::new(Catalog::unknown()),
            summary: None,
            is_renewed: false,
            invalidations: 1,
            honoured: 0,
            is_aged: false,
            rests_until: Instant::now(),
        };
        Self {
            is_due: AtomicBool::new(true),
            generation: AtomicU64::new(0),
            database,
            state: Mutex::new(state),
            turn: tokio::sync::Mutex::default(),
        }
    }

    /// Whether a transaction must call [`super::refresh`] before it begins.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        // Whoever sees that a reading is over must also see its generation.
        self.is_due.load(Ordering::Acquire)
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    /// That of [`Self::current`].
    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    pub(crate) fn current(&self) -> Arc<Catalog> {
        Arc::clone(&lock(&self.state).catalog)
    }

    /// To be called once a change has been committed, and before its client is told so.
    pub(crate) fn invalidate(&self) {
        self.update(|state| state.invalidations += 1);
    }

    /// The database's connections have just been retired, so new defaults call for nothing more.
    pub(crate) fn note_renewal(&self) {
        self.update(|state| {
            state.is_renewed = true;
            state.invalidations += 1;
        });
    }

    /// A new client often follows a deployment, which may have been made directly. Tells whether
    /// that has made a reading due, which it does only if a connection is there to spare.
    pub(crate) fn note_login(&self, now: Instant, can_spare: impl FnOnce() -> bool) -> bool {
        let is_rested = now >= lock(&self.state).rests_until;
        let is_due = is_rested && can_spare();
        if is_due {
            self.update(|state| (state.is_aged, state.rests_until) = (true, now + LONGEST_REST));
        }
        is_due
    }

    /// If nobody has looked for a whole interval, the catalog is too old to carry on with.
    fn age(&self) {
        self.update(|state| {
            state.invalidations += u64::from(state.is_aged);
            state.is_aged = true;
        });
    }

    pub(super) fn take_duty(&self) -> Option<Duty> {
        self.update(|state| {
            let is_aged = std::mem::take(&mut state.is_aged);
            match state.honoured < state.invalidations {
                true => Some(Duty::Invalidated(state.invalidations)),
                false => is_aged.then_some(Duty::Aged),
            }
        })
    }

    /// `None` if another client's reading has done the duty meanwhile.
    pub(super) fn start(&self, duty: &Duty) -> Option<Start> {
        let State { invalidations, honoured, ref summary, .. } = *lock(&self.state);
        let is_done = matches!(duty, Duty::Invalidated(count) if *count <= honoured);
        (!is_done).then(|| Start {
            at: Instant::now(),
            invalidations,
            summary: summary.clone(),
            is_first: honoured == 0,
        })
    }

    /// Whether connections may have defaults older than those that the server has now.
    pub(super) fn has_old_defaults(&self, now: &Summary) -> bool {
        let state = lock(&self.state);
        !state.is_renewed && state.summary.as_ref().is_some_and(|old| old.defaults != now.defaults)
    }

    /// Ends a reading. With no `catalog`, the one in use still holds.
    pub(super) fn publish(
        &self,
        start: &Start,
        summary: Option<Summary>,
        catalog: Option<Catalog>,
    ) {
        self.update(|state| {
            let is_new = |new: &Catalog| start.is_first || !new.has_contents_of(&state.catalog);
            if let Some(catalog) = catalog.filter(is_new) {
                let generation = GENERATIONS.fetch_add(1, Ordering::Relaxed) + 1;
                state.catalog = Arc::new(Catalog { generation, ..catalog });
                self.generation.store(generation, Ordering::Relaxed);
            }
            state.rests_until =
                Instant::now() + (start.at.elapsed() * REST_FACTOR).min(LONGEST_REST);
            state.is_renewed &= state.invalidations > start.invalidations;
            (state.summary, state.honoured) = (summary.map(Arc::new), start.invalidations);
        });
    }

    fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let is_due = state.is_aged || state.honoured < state.invalidations;
        self.is_due.store(is_due, Ordering::Release);
        result
    }
}

/// The watches of the databases on one set of servers. Each lives as long as a pool has it.
#[derive(Default)]
pub(crate) struct Watches {
    by_database: Mutex<HashMap<Name, Weak<Watch>>>,
    wants_facts: AtomicBool,
}

impl Watches {
    /// Has the catalogs hold what `backend` needs of them.
    pub(crate) fn serve(&self, backend: &Backend) {
        let uses_standbys = backend.routing.route_reads || backend.target() == Target::Standby;
        if uses_standbys && !self.wants_facts.swap(true, Ordering::Relaxed) {
            let watches = lock(&self.by_database);
            watches.values().filter_map(Weak::upgrade).for_each(|watch| watch.invalidate());
        }
    }

    pub(super) fn wants_facts(&self) -> bool {
        self.wants_facts.load(Ordering::Relaxed)
    }

    pub(crate) fn of(&self, database: &[u8]) -> Arc<Watch> {
        let mut watches = lock(&self.by_database);
        if let Some(watch) = watches.get(database).and_then(Weak::upgrade) {
            return watch;
        }
        // Strangers can ask for any number of databases.
        if watches.len() == watches.capacity() {
            watches.retain(|_, watch| watch.strong_count() > 0);
        }
        let watch = Arc::new(Watch::new(database.to_vec()));
        watches.insert(database.to_vec(), Arc::downgrade(&watch));
        watch
    }

    pub(crate) async fn age_every(watches: Weak<Self>, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let Some(watches) = watches.upgrade() else { return };
            lock(&watches.by_database)
                .retain(|_, watch| watch.upgrade().inspect(|watch| watch.age()).is_some());
        }
    }
}
