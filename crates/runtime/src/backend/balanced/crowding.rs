//! Whether a backend's servers may have queues of their own.
//!
//! Only then is it worth what it costs to see if clients give up who have not waited here.

use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Roster;
use super::retries::Retries;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The fewest in flight that may be a queue.
const CROWD: u64 = 8;
/// Servers that get through this many times what they have in flight, between two looks, are quick.
const TURNOVER: u64 = 20;

impl Roster {
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }
}

pub(super) async fn watch(roster: Weak<Roster>, retries: Weak<Retries>) {
    let mut earlier = 0;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Some((roster, retries)) = roster.upgrade().zip(retries.upgrade()) else { return };
        let (in_flight, attempts) = (u64::from(roster.meter.total()), retries.attempts());
        let begun = attempts.saturating_sub(std::mem::replace(&mut earlier, attempts));
        let is_crowded = in_flight >= CROWD && begun < in_flight * TURNOVER;
        // Every worker keeps this cache line for reading.
        if roster.is_crowded() != is_crowded {
            roster.is_crowded.store(is_crowded, Relaxed);
        }
    }
}
