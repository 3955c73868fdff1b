//! Staying in service when file descriptors run short.
//!
//! Clients may not take the last descriptors, or none of them could be connected to a server. Nor
//! may pools take the very last, which are for checks, cancels, lookups, reloads, logs and operators.
//! When something can't get one, idle server connections are closed first, and then idle clients.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::listener::cards;
use crate::runtime::{Shared, lock};

/// Asking wakes every client that may be idle, so it is not done more often than this.
const ASK_CLIENTS_EVERY: Duration = Duration::from_millis(100);
/// A client that has paused for less than this is likely to be sending its next request.
const IDLE_ENOUGH: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Descriptors {
    pub(crate) limit: u64,
    /// How many client connections may be open, over all listeners.
    pub(crate) for_clients: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    clients_asked: Option<Instant>,
    warned: Option<Instant>,
}

impl Descriptors {
    pub(crate) fn new(limit: u64) -> Self {
        let free = limit.saturating_sub(stillwell_net::open_descriptors().unwrap_or(0));
        let kept_back = (free / 8).clamp(18, 8192).min(free / 2);
        stillwell_net::reserve_descriptors(limit, (kept_back / 8).clamp(6, 256).min(kept_back / 3));
        let for_clients = usize::try_from(free - kept_back).unwrap_or(usize::MAX).max(1);
        Self { limit, for_clients, state: Mutex::default() }
    }
}

impl Shared {
    /// Frees about `count` descriptors, soon.
    pub(crate) fn free_descriptors(&self, count: usize) {
        let backends = self.backends().into_iter();
        let missing = backends.fold(count, |missing, backend| missing - backend.shed(missing));
        self.shed_clients(missing);
    }

    /// Asks about `count` idle clients to leave.
    pub(crate) fn shed_clients(&self, count: usize) {
        let (mut state, now) = (lock(&self.descriptors.state), Instant::now());
        if is_due(&mut state.warned, WARN_EVERY, now) {
            tracing::warn!(
                limit = self.descriptors.limit,
                "out of file descriptors: closing idle connections, and new clients wait; \
                 raise the hard limit (ulimit -Hn, or LimitNOFILE in a systemd unit)"
            );
        }
        if count > 0 && is_due(&mut state.clients_asked, ASK_CLIENTS_EVERY, now) {
            drop(state);
            let each = count.div_ceil(self.workers.len());
            (0..self.workers.len())
                .for_each(|worker| self.workers.spawn(worker, move || ask_clients(each)));
        }
    }
}

fn is_due(last: &mut Option<Instant>, period: Duration, now: Instant) -> bool {
    let is_due = last.is_none_or(|last| now.duration_since(last) >= period);
    if is_due {
        *last = Some(now);
    }
    is_due
}

thread_local! {
    /// How many of this worker's idle clients should leave.
    static WANTED: Cell<usize> = const { Cell::new(0) };
}

async fn ask_clients(count: usize) {
    WANTED.set(count);
    cards::wake_volunteers();
    // Tasks run in the order of waking, so by the time this one is back, each has had its say.
    stillwell_net::yield_now().await;
    WANTED.set(0);
}

#[inline]
pub(crate) fn must_leave(idle_since: Instant) -> bool {
    let must_leave = WANTED.get() > 0 && idle_since.elapsed() >= IDLE_ENOUGH;
    if must_leave {
        WANTED.set(WANTED.get() - 1);
    }
    must_leave
}
