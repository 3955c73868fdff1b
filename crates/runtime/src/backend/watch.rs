//! Watching idle connections, without a task for each.
//!
//! A connection has a waker of its own, made when it is dialled. Releasing leaves that waker on the
//! socket, and the next lease's first read replaces it, so neither costs a system call.

use std::io;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use stillwell_net::{Buffer, Stream, contain};
use stillwell_pool::CloseReason;

use super::{Backend, Connection, Driver, Key, Link};
use crate::worker;

/// A server that has this much to say to an idle connection is not to be trusted with it.
const READS_TOLERATED: usize = 16;

struct Watch<D: Driver> {
    backend: Weak<Backend<D>>,
    key: Weak<Key<D>>,
    connection: u64,
}

impl<D: Driver> Wake for Watch<D> {
    /// Runs on the worker whose epoll has the socket. If the connection has been taken since, the
    /// inspection finds nothing, and the taker sees for itself what arrived.
    fn wake(self: Arc<Self>) {
        let (Some(backend), Some(key)) = (self.backend.upgrade(), self.key.upgrade()) else {
            return;
        };
        backend.spawn(worker::current(), |backend| async move {
            backend.inspect(&key, self.connection)
        });
    }
}

/// For a look at a connection that no guard holds, which a panic would leave in the budgets for ever.
#[inline]
pub(super) fn or_condemned(look: impl FnOnce() -> Option<CloseReason>) -> Option<CloseReason> {
    contain(look).unwrap_or(Some(CloseReason::ProtocolError))
}

impl<D: Driver> Backend<D> {
    pub(super) fn new_watch(&self, key: &Arc<Key<D>>, connection: u64) -> Waker {
        Waker::from(Arc::new(Watch {
            backend: self.this.clone(),
            key: Arc::downgrade(key),
            connection,
        }))
    }

    pub(super) fn inspect(&self, key: &Key<D>, id: u64) {
        self.visit(|pool, call| {
            pool.inspect(call, key, id, |connection, idle_for| {
                or_condemned(|| {
                    let verdict = self.watch(connection)?;
                    self.driver.ended_while_idle(key.server(), &connection.state, idle_for);
                    Some(verdict)
                })
            });
        });
    }

    /// Sets the watch, unless there is already a reason to close the connection. After this any
    /// worker may take it.
    #[inline]
    pub(super) fn watch(&self, connection: &mut Connection<D>) -> Option<CloseReason> {
        let Connection { stream, state, watch, .. } = connection;
        let stream = stream.socket()?;
        let verdict = self.hear(stream, state, |stream, heard| {
            stream.poll_read(&mut Context::from_waker(watch), heard)
        });
        // Under TLS even a read may have written.
        stream.flush();
        verdict
    }

    /// Looks for a reason to close a connection that is about to be used. This makes a system call
    /// only if the socket has just moved here, or if epoll has reported something.
    #[inline]
    pub(super) fn check(&self, connection: &mut Connection<D>) -> Option<CloseReason> {
        self.hear(connection.stream.socket()?, &mut connection.state, Stream::try_read)
    }

    #[inline]
    fn hear(
        &self,
        stream: &mut Stream,
        state: &mut D::State,
        mut read: impl FnMut(&mut Stream, &mut Buffer) -> Poll<io::Result<usize>>,
    ) -> Option<CloseReason> {
        if !D::IS_READ_WHILE_IDLE {
            return None;
        }
        for _ in 0..READS_TOLERATED {
            let mut heard = Buffer::new();
            match read(stream, &mut heard) {
                Poll::Pending => return None,
                Poll::Ready(Ok(0) | Err(_)) => return Some(CloseReason::ClosedWhileIdle),
                Poll::Ready(Ok(_)) if self.driver.tolerates(state, &heard) => {}
                Poll::Ready(Ok(_)) => break,
            }
        }
        Some(CloseReason::StrayBytes)
    }
}
