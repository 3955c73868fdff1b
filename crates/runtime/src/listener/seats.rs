//! The seats under a listener's `max_clients`.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use stillwell_config::Config;
use tokio::sync::Semaphore;

/// Given out in order of arrival.
pub(super) struct Seats {
    free: Semaphore,
    count: AtomicU32,
    /// Seats that were taken when their number was lowered, and go when they are given back.
    excess: AtomicU32,
}

/// Those under `max_http_tcp_clients`. A client that came while there was no limit has none.
pub(crate) struct CommonSeats {
    pub(super) seats: Seats,
    is_limited: AtomicBool,
}

impl CommonSeats {
    pub(crate) fn new() -> Self {
        Self { seats: Seats::new(0), is_limited: false.into() }
    }

    /// Only one thread may call it.
    pub(crate) fn limit(&self, count: Option<u32>) {
        self.seats.resize(count.unwrap_or(Config::MAX_COUNT));
        self.is_limited.store(count.is_some(), Relaxed);
    }

    pub(super) fn in_force(&self) -> Option<&Seats> {
        self.is_limited.load(Relaxed).then_some(&self.seats)
    }
}

impl Seats {
    pub(super) fn new(count: u32) -> Self {
        Self { free: Semaphore::new(count as usize), count: count.into(), excess: 0.into() }
    }

    pub(super) fn try_take(&self) -> bool {
        self.free.try_acquire().map(|seat| seat.forget()).is_ok()
    }

    pub(super) async fn take(&self) {
        self.free.acquire().await.expect("the semaphore is never closed").forget();
    }

    pub(super) fn give_back(&self) {
        self.add(1);
    }

    /// Only one thread may call it.
    pub(super) fn resize(&self, count: u32) {
        let before = self.count.swap(count, Relaxed);
        if count >= before {
            return self.add(count - before);
        }
        self.excess.fetch_add(before - count, Relaxed);
        self.add(self.free.forget_permits((before - count) as usize) as u32);
    }

    fn add(&self, seats: u32) {
        let lessen = |excess: u32| (excess > 0).then(|| excess.saturating_sub(seats));
        let excess = self.excess.fetch_update(Relaxed, Relaxed, lessen).unwrap_or(0);
        self.free.add_permits(seats.saturating_sub(excess) as usize);
    }

    pub(super) fn count(&self) -> u32 {
        self.count.load(Relaxed)
    }

    pub(super) fn taken(&self) -> u64 {
        let all = u64::from(self.count()) + u64::from(self.excess.load(Relaxed));
        all.saturating_sub(self.free.available_permits() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_beyond_a_lowered_count_go_as_they_are_given_back() {
        let seats = Seats::new(4);
        (0..3).for_each(|_| assert!(seats.try_take()));
        seats.resize(2);
        seats.give_back();
        assert_eq!((seats.taken(), seats.try_take()), (2, false));
        seats.resize(3);
        assert_eq!([seats.try_take(), seats.try_take()], [true, false]);
    }
}
