//! Each worker's own picker for a backend, so that choosing takes no lock and writes nothing shared.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use slab::Slab;
use stillwell_pool::balance::{Picker, Plan};

use crate::runtime::lock;
use crate::worker;

/// The places in [`LOCAL`] that are in use.
static PLACES: Mutex<Slab<()>> = Mutex::new(Slab::new());
/// Counts the plans of all backends, so that a picker left by a place's last user is never current.
static EDITIONS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LOCAL: RefCell<Vec<Option<Local>>> = const { RefCell::new(Vec::new()) };
}

struct Local {
    edition: u64,
    picker: Picker,
}

pub(super) struct Pickers {
    pub(super) place: usize,
    edition: AtomicU64,
    first_edition: u64,
    workers: usize,
    plan: Mutex<Arc<Plan>>,
}

impl Pickers {
    pub(super) fn new(workers: usize, plan: Arc<Plan>) -> Self {
        let first_edition = EDITIONS.fetch_add(1, Ordering::Relaxed);
        let (place, plan) = (lock(&PLACES).insert(()), Mutex::new(plan));
        Self { place, edition: first_edition.into(), first_edition, workers, plan }
    }

    pub(super) fn publish(&self, plan: Arc<Plan>) {
        let mut current = lock(&self.plan);
        *current = plan;
        self.edition.store(EDITIONS.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn with<R>(&self, choose: impl FnOnce(&mut Picker) -> R) -> R {
        LOCAL.with_borrow_mut(|locals| {
            let edition = self.edition.load(Ordering::Relaxed);
            choose(match locals.get_mut(self.place) {
                Some(Some(local)) if local.edition == edition => &mut local.picker,
                _ => self.refresh(locals),
            })
        })
    }

    #[cold]
    fn refresh<'l>(&self, locals: &'l mut Vec<Option<Local>>) -> &'l mut Picker {
        locals.resize_with(locals.len().max(self.place + 1), || None);
        let (plan, edition) = {
            let plan = lock(&self.plan);
            (Arc::clone(&plan), self.edition.load(Ordering::Relaxed))
        };
        let picker = match locals[self.place].take() {
            Some(Local { edition, mut picker }) if edition >= self.first_edition => {
                picker.follow(plan);
                picker
            }
            _ => Picker::new(plan, worker::current(), self.workers, fastrand::u64(..)),
        };
        &mut locals[self.place].insert(Local { edition, picker }).picker
    }
}

impl Drop for Pickers {
    fn drop(&mut self) {
        lock(&PLACES).remove(self.place);
    }
}
