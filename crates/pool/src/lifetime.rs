//! The age at which connections are replaced, which may change while they are open.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// In milliseconds, and `u64::MAX` for none.
pub(crate) struct Lifetime(AtomicU64);

impl Lifetime {
    pub(crate) fn new(lifetime: Option<Duration>) -> Self {
        Self(milliseconds(lifetime).into())
    }

    pub(crate) fn set(&self, lifetime: Option<Duration>) {
        self.0.store(milliseconds(lifetime), Relaxed);
    }

    /// A connection gets 80 to 100% of it, by its `luck`.
    #[inline]
    pub(crate) fn is_over(&self, age: Duration, luck: u8) -> bool {
        let whole = self.0.load(Relaxed);
        age.as_millis() as u64 >= whole - whole.saturating_mul(luck.into()) / (5 * 256)
    }
}

fn milliseconds(lifetime: Option<Duration>) -> u64 {
    lifetime.and_then(|lifetime| lifetime.as_millis().try_into().ok()).unwrap_or(u64::MAX)
}
