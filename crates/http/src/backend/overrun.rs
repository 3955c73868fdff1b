//! Bodies that a server sends where HTTP allows none: after HEAD, 204 or 304.
//!
//! Such a body may come so late that the connection has another request by then, whose response it
//! would pass for. So once a server has sent one, its connections end with such responses.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// One connection's risk of it. Clones share what is known of their server.
#[derive(Clone, Default)]
pub(crate) struct Overrun {
    has_happened: Arc<AtomicBool>,
    is_possible: bool,
}

impl Overrun {
    /// After each response.
    #[inline]
    pub(crate) fn set_possible(&mut self, is_possible: bool) {
        self.is_possible = is_possible;
    }

    #[inline]
    pub(crate) fn is_possible(&self) -> bool {
        self.is_possible
    }

    #[inline]
    pub(crate) fn is_likely(&self) -> bool {
        self.is_possible && self.has_happened.load(Relaxed)
    }

    /// What has followed the connection's last response was no answer to a request.
    pub(crate) fn note_stray_bytes(&self) {
        if self.is_possible {
            self.has_happened.store(true, Relaxed);
        }
    }

    /// It now stands for another server.
    pub(super) fn forget(&self) {
        self.has_happened.store(false, Relaxed);
    }
}
