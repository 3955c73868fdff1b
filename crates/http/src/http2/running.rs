//! The task of one of a client's streams.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Instant;

use stillwell_runtime::Origin;
use stillwell_runtime::net::{Buffer, Deadline, contain};

use super::client_stream::ClientStream;
use super::resets::{QUEUED_LONG, Resets};
use crate::backend::Affinity;
use crate::badge::StreamEntry;
use crate::channel::{Channel, Translated};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::transaction::{Caller, Transaction};

/// What a connection's task and its streams' tasks share.
pub(super) struct Shared {
    pub(super) origin: Origin,
    /// The answer to every request, if the client was not admitted.
    pub(super) refusal: Option<Failure>,
    pub(super) resets: RefCell<Resets>,
    pub(super) has_reset_too_many: Cell<bool>,
    pub(super) connection_task: Waker,
}

/// Streams share one, so that none touches a count that other workers do.
pub(super) struct LocalListener(pub(super) Arc<Listener>);

/// A stream that counts in its connection's.
pub(super) struct Running {
    pub(super) stream: ClientStream,
    pub(super) listener: Rc<LocalListener>,
    pub(super) shared: Rc<Shared>,
    pub(super) entry: StreamEntry,
}

impl Running {
    pub(super) async fn run(mut self) {
        // One that was reset before it began never reaches a server.
        let failure = self.is_broken().then_some(Failure::ClientGone).or(self.shared.refusal);
        let (id, mut affinity, mut deadline) =
            (new_caller_id(), Affinity::default(), Deadline::new());
        let caller = Caller {
            channel: Channel::Translated(&mut self.stream),
            input: &mut Buffer::new(),
            deadline: &mut deadline,
            affinity: &mut affinity,
            origin: &self.shared.origin,
            badge: self.entry.badge(),
            id,
            is_first: false,
        };
        let mut transaction = Transaction::new(caller, &self.listener.0);
        match failure {
            None => transaction.run().await,
            Some(failure) => transaction.refuse(failure).await,
        };
        drop(transaction);
        affinity.end(id);
        self.stream.linger(&mut deadline).await;
    }

    fn is_broken(&mut self) -> bool {
        self.stream.poll_broken(&mut Context::from_waker(Waker::noop())).is_ready()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let was_reset = !self.stream.is_answered() && contain(|| self.is_broken()) != Some(false);
        let shared = &*self.shared;
        if !was_reset {
            shared.resets.borrow_mut().note_answer();
        } else if self.entry.waiting_for().is_none_or(|time| time < QUEUED_LONG)
            && !shared.resets.borrow_mut().note_reset(Instant::now())
        {
            shared.has_reset_too_many.set(true);
        }
        if self.entry.is_alone() || shared.has_reset_too_many.get() {
            shared.connection_task.wake_by_ref();
        }
    }
}

/// Private connections stay on their owner's worker, where this differs from every client's id.
fn new_caller_id() -> u64 {
    thread_local!(static LAST: Cell<u64> = const { Cell::new(1 << 63) });
    LAST.set(LAST.get() + 1);
    LAST.get()
}
