//! Opening and closing server connections for the pool.
//!
//! Each runs as a task of its own, since no client waits for one connection in particular. The
//! pool's receipt is held by a guard, so that even a panic returns the budget.

use std::io;
use std::sync::{Arc, Weak};

use stillwell_config::Server;
use stillwell_net::{Deadline, Stream};
use stillwell_pool::{Call, Census, Closed, Closing, Dial, Fault};

use super::balanced::Outcome;
use super::driver::Carried;
use super::{Backend, Connection, DialError, Driver, Greeted, Key, Link};
use crate::runtime::lock;

type Failure<D> = DialError<<D as Driver>::Refusal>;

impl<D: Driver> Backend<D> {
    /// A socket outside the pool and its budgets. The caller bounds how many it opens, and how long it waits.
    pub async fn connect(&self, server: usize) -> io::Result<Stream> {
        self.connect_or_shed(server, || true).await
    }

    /// If no descriptor is left and the need is `urgent`, frees one for the next attempt.
    async fn connect_or_shed(
        &self,
        server: usize,
        urgent: impl FnOnce() -> bool,
    ) -> io::Result<Stream> {
        let (names, tcp) = (&self.shared.names, self.config().tcp);
        let (Server { address: configured, .. }, address) =
            self.server(server).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let connected = match self.roster.get() {
            Some(_) => names.connect_member(&configured, &address, &tcp).await,
            None => names.connect(&address, &tcp).await,
        };
        if connected.as_ref().is_err_and(stillwell_net::is_exhaustion) {
            self.shared.free_descriptors(urgent().into());
        }
        connected
    }

    pub(super) fn start_dial(&self, dial: Dial<Carried<D>>) {
        self.stats.dials.count(dial.reason);
        self.spawn(dial.worker, |backend| {
            let (key, dialling) = (Arc::clone(&dial.key), Dialling { backend, dial: Some(dial) });
            async move {
                let backend = &dialling.backend;
                // A balanced backend's servers have addresses only while its roster lasts.
                let roster = backend.roster.get().map(Weak::upgrade);
                if matches!(roster, Some(None)) {
                    return;
                }
                let mut deadline = Deadline::after(backend.config().connect_timeout);
                let opened = deadline.bound(backend.open(&key)).await;
                dialling.finish(opened.unwrap_or(Err(DialError::TimedOut)));
            }
        });
    }

    async fn open(&self, key: &Key<D>) -> Result<Greeted<D>, Failure<D>> {
        // A few waiters had better take turns at their key's connections. Closing another key's for
        // each of them would only make that key dial in its turn.
        let is_swamped = || {
            let Census { busy, idle, waiting, .. } = self.census_of(key);
            waiting > busy + idle
        };
        let stream =
            self.connect_or_shed(key.server(), is_swamped).await.map_err(DialError::Connect)?;
        self.driver.greet(key.server(), key.identity(), stream).await.map_err(DialError::Refused)
    }

    fn finish_dial(&self, dial: Dial<Carried<D>>, opened: Result<Greeted<D>, Failure<D>>) {
        match opened {
            Ok(Greeted::Multiplexed(connection)) => self.add_multiplexed(dial, connection),
            Ok(Greeted::Exclusive(mut stream, state)) => {
                let (key, mut id) = (Arc::clone(&dial.key), 0);
                let is_tls = stream.socket().is_some_and(|socket| socket.is_tls());
                let tag = self.tag(&key, D::process(&state), is_tls);
                self.visit(|pool, call| {
                    pool.opened(call, dial, |given| {
                        id = given;
                        Connection {
                            stream,
                            state,
                            id: tag,
                            watch: self.new_watch(&key, given),
                            keeper: None,
                        }
                    });
                });
                // If no waiter has taken it, this sets its watch.
                self.inspect(&key, id);
            }
            Err(error) => {
                let (server, fault, error) =
                    (dial.key.server(), fault::<D>(&error), Arc::new(error));
                self.stats.dial_failures.count(fault);
                if self.visit(|pool, call| pool.dial_failed(call, dial, fault, Arc::clone(&error)))
                {
                    let (protocol, backend) = (self.protocol, &self.name);
                    let server =
                        self.server(server).map(|(_, address)| tracing::field::display(address));
                    tracing::warn!(%protocol, %backend, server, error = ?error.to_string(), "cannot connect");
                }
            }
        }
    }

    pub(super) fn start_close(&self, call: &mut Call<Carried<D>>, closing: Closing<Carried<D>>) {
        let (worker, reason) = (closing.worker(), closing.reason);
        self.stats.closes.count(reason);
        tracing::debug!(protocol = %self.protocol, backend = %self.name, ?reason, "closing a server connection");
        let (Connection { mut stream, state, id, keeper, .. }, receipt) = closing.into_parts();
        lock(&self.tags).remove(&id);
        if let (Some(keeper), Some(backend)) = (keeper, self.this.upgrade()) {
            return drop(keeper.send(Parting { backend, receipt: Some(receipt) }));
        }
        let Some(farewell) = self.driver.farewell(&state, reason) else {
            drop(stream);
            return self.pool.closed(call, receipt);
        };
        self.spawn(worker, move |backend| {
            let parting = Parting { backend, receipt: Some(receipt) };
            async move {
                let mut deadline = Deadline::after(parting.backend.config().connect_timeout);
                if let Some(socket) = stream.socket()
                    && let Ok(Ok(())) = deadline.bound(socket.write_all(farewell)).await
                {
                    socket.linger(&mut deadline).await;
                }
                drop(stream);
                drop(parting);
            }
        });
    }
}

fn fault<D: Driver>(error: &Failure<D>) -> Fault {
    match error {
        DialError::Refused(refusal) => D::fault(refusal),
        DialError::Connect(error) if stillwell_net::is_exhaustion(error) => Fault::Exhausted,
        // A Unix socket's backlog is full.
        DialError::Connect(error) if error.kind() == io::ErrorKind::WouldBlock => Fault::Busy,
        DialError::Connect(_) | DialError::TimedOut | DialError::Dropped => Fault::Unreachable,
        DialError::OutOfService => Fault::Rejected,
    }
}

struct Dialling<D: Driver> {
    backend: Arc<Backend<D>>,
    dial: Option<Dial<Carried<D>>>,
}

impl<D: Driver> Dialling<D> {
    fn finish(mut self, opened: Result<Greeted<D>, Failure<D>>) {
        if let Some(dial) = self.dial.take() {
            let slot = dial.key.server();
            let (outcome, capacity) = match &opened {
                // A server can accept connections and fail all that follows, so this proves nothing.
                Ok(Greeted::Multiplexed(it)) => (None, Some(it.capacity)),
                Ok(Greeted::Exclusive(..)) => (None, None),
                Err(error) => (
                    (fault::<D>(error) == Fault::Unreachable).then_some(Outcome::Unreachable),
                    None,
                ),
            };
            let was = dial.key.reach();
            let key = Arc::clone(&dial.key);
            self.backend.finish_dial(dial, opened);
            if let Some(roster) = self.backend.roster() {
                roster.dialled(slot, outcome, capacity, key.reach() != was);
            }
        }
    }
}

impl<D: Driver> Drop for Dialling<D> {
    fn drop(&mut self) {
        if let Some(dial) = self.dial.take() {
            let error = Arc::new(DialError::Connect(io::ErrorKind::Interrupted.into()));
            self.backend.visit(|pool, call| pool.dial_failed(call, dial, Fault::Busy, error));
        }
    }
}

pub(super) struct Parting<D: Driver> {
    backend: Arc<Backend<D>>,
    receipt: Option<Closed>,
}

impl<D: Driver> Drop for Parting<D> {
    fn drop(&mut self) {
        if let Some(receipt) = self.receipt.take() {
            self.backend.visit(|pool, call| pool.closed(call, receipt));
        }
    }
}
