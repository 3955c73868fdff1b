//! What ties a connection to its server's term.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};

use atomic_waker::AtomicWaker;

use super::Term;

/// Ties a connection to the term in which its server's role was confirmed. Each has its own.
pub(crate) struct Tether {
    pub(crate) term: Term,
    /// It was confirmed as a standby.
    pub(crate) is_standby: bool,
    has_ended: AtomicBool,
    cut: OnceLock<&'static str>,
    waker: AtomicWaker,
}

impl Tether {
    /// Ready, with the cause, once nothing more may be sent to the server or expected of it.
    #[inline]
    pub(crate) fn poll_cut(&self, context: &mut Context<'_>) -> Poll<&'static str> {
        self.waker.register(context.waker());
        self.cut.get().copied().map_or(Poll::Pending, Poll::Ready)
    }

    /// Ready once the term is over, which it may be long before the tether is cut.
    pub(crate) fn poll_ended(&self, context: &mut Context<'_>) -> Poll<()> {
        self.waker.register(context.waker());
        if self.has_ended() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Never, without a tether.
    pub(crate) async fn ended(tether: Option<&Self>) {
        poll_fn(|context| tether.map_or(Poll::Pending, |tether| tether.poll_ended(context))).await;
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.cut.get().is_some()
    }
}

/// Those of one server, of its present term and of earlier ones.
#[derive(Default)]
pub(super) struct Tethers(Vec<Weak<Tether>>);

impl Tethers {
    pub(super) fn add(&mut self, term: Term, is_standby: bool) -> Arc<Tether> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|tether| tether.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        let (has_ended, cut, waker) = Default::default();
        let tether = Arc::new(Tether { term, is_standby, has_ended, cut, waker });
        self.0.push(Arc::downgrade(&tether));
        tether
    }

    /// With a `cause`, they are cut too.
    pub(super) fn end(&self, cause: Option<&'static str>) {
        for tether in self.0.iter().filter_map(Weak::upgrade) {
            if let Some(cause) = cause {
                tether.cut.get_or_init(|| cause);
            }
            tether.has_ended.store(true, Ordering::Release);
            tether.waker.wake();
        }
    }
}
