//! Connections that serve several leases at once.
//!
//! Such a connection has a task of its own, on the worker that dialled it. Leases hold handles.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use stillwell_net::Deadline;
use stillwell_pool::{CloseReason, Dial};
use tokio::sync::oneshot;

use super::dial::Parting;
use super::driver::Carried;
use super::{Backend, Connection, Driver, Key};

pub struct Multiplexed<D: Driver> {
    /// How many leases it serves at once.
    pub capacity: u32,
    pub new_handle: Box<dyn Fn() -> (D::Link, D::State) + Send>,
    pub engine: Box<dyn Engine>,
}

/// Owns the socket of a multiplexed connection, and moves the bytes of all its leases.
pub trait Engine {
    /// Ready once the connection has ended.
    fn poll_run(&mut self, context: &mut Context<'_>) -> Poll<CloseReason>;

    /// Whether the server has said that it takes no more than it has begun.
    fn is_spent(&mut self) -> bool;

    /// Begins an orderly close. Every lease has ended.
    fn close(&mut self);
}

/// Tells a connection's task to close it. The task holds the budget until it has.
pub(super) type Keeper<D> = oneshot::Sender<Parting<D>>;

impl<D: Driver> Backend<D> {
    pub(super) fn add_multiplexed(&self, dial: Dial<Carried<D>>, connection: Multiplexed<D>) {
        let Multiplexed { capacity, new_handle, engine } = connection;
        let id = self.tag(&dial.key, None, false);
        let handle = move || {
            let (stream, state) = new_handle();
            Connection { stream, state, id, watch: Waker::noop().clone(), keeper: None }
        };
        let (keeper, order) = oneshot::channel();
        let own = Connection { keeper: Some(keeper), ..handle() };
        let mut entry = Entry { backend: self.this.clone(), key: Arc::downgrade(&dial.key), id: 0 };
        self.visit(|pool, call| {
            let note_id = |id| {
                entry.id = id;
                own
            };
            pool.opened_multiplexed(call, dial, capacity, note_id, move |_| handle());
        });
        stillwell_net::spawn(keep(engine, entry, order, self.config().connect_timeout));
    }
}

async fn keep<D: Driver>(
    mut engine: Box<dyn Engine>,
    mut entry: Entry<D>,
    mut order: oneshot::Receiver<Parting<D>>,
    timeout: Duration,
) {
    let ordered = poll_fn(|context| {
        if let Poll::Ready(reason) = engine.poll_run(context) {
            entry.condemn(reason);
            return Poll::Ready(None);
        }
        if engine.is_spent() {
            entry.condemn(CloseReason::NotReusable);
        }
        Pin::new(&mut order).poll(context).map(Some)
    });
    if let Some(parting) = ordered.await {
        engine.close();
        let _ = Deadline::after(timeout).bound(poll_fn(|context| engine.poll_run(context))).await;
        drop(engine);
        drop(parting);
    }
}

/// Where the pool has a connection. If its task panics, this sees to it that it is lent no more.
struct Entry<D: Driver> {
    backend: Weak<Backend<D>>,
    key: Weak<Key<D>>,
    id: u64,
}

impl<D: Driver> Entry<D> {
    fn condemn(&mut self, reason: CloseReason) {
        let backend = std::mem::take(&mut self.backend).upgrade();
        if let (Some(backend), Some(key)) = (backend, self.key.upgrade()) {
            backend.visit(|pool, call| pool.condemn(call, &key, self.id, reason));
        }
    }
}

impl<D: Driver> Drop for Entry<D> {
    fn drop(&mut self) {
        self.condemn(CloseReason::ServerLost);
    }
}
