//! The task that moves bytes between a shared connection and its board.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, Deadline, Stream};

use super::Notification;
use super::hub::Exchange;
use super::loss::Loss;
use crate::cluster::Tether;
use crate::failure::{Failure, Reason};
use crate::lock;
use crate::login::Apart;
use crate::wire::tag::server;
use crate::wire::{Header, to_server};

/// A connection is closed when two checks in a row find that nobody has used it.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Ample for the largest payload that a server can be built for.
const MESSAGE_LIMIT: usize = 1 << 20;

struct Link {
    exchange: Arc<Exchange>,
    stream: Stream,
    inbox: Buffer,
    outbox: Buffer,
    server: usize,
    tether: Option<Arc<Tether>>,
    next_check: Deadline,
    vacancy: Option<u64>,
    /// When the server was last heard, or else asked whether it is still there.
    silent_since: Instant,
    asked: bool,
}

pub(super) async fn run(exchange: Arc<Exchange>, apart: Apart) {
    let Apart { server, stream, tether, .. } = apart;
    let servers = Arc::clone(&exchange.servers);
    let _presence = servers.listening.connections.enter();
    let mut link = Link {
        exchange,
        stream,
        inbox: Buffer::new(),
        outbox: Buffer::new(),
        server,
        tether,
        next_check: Deadline::after(CHECK_EVERY),
        vacancy: None,
        silent_since: Instant::now(),
        asked: false,
    };
    if let Err(why) = poll_fn(|context| link.poll(context)).await {
        tracing::warn!(error = ?why, "lost a connection that receives notifications");
        return lock(&link.exchange.board).close(&Loss::connection(&why));
    }
    link.outbox.extend_from_slice(to_server::TERMINATE);
    let farewell = poll_fn(|context| link.stream.poll_drain(context, &mut link.outbox));
    let _ = servers.errand_deadline().bound(farewell).await;
}

pub(super) fn server_error(body: &[u8]) -> Failure {
    Failure::from_server(Reason::ServerLost, body)
}

impl Link {
    /// Ready once the connection is unused, or with the reason why it is lost.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<(), String>> {
        loop {
            // One read at a time, so that a flood of notifications holds up no batch.
            let read = self.stream.poll_read(context, &mut self.inbox);
            match &read {
                Poll::Ready(Ok(0)) => return Poll::Ready(Err("it was closed".to_owned())),
                Poll::Ready(Ok(_)) => self.hear()?,
                Poll::Ready(Err(error)) => return Poll::Ready(Err(error.to_string())),
                Poll::Pending => self.inbox.compact(),
            }
            if self.tether.as_ref().is_some_and(|tether| tether.poll_ended(context).is_ready()) {
                return Poll::Ready(Err("its server is no longer in use".to_owned()));
            }
            self.write(context)?;
            if read.is_ready() {
                // The listeners on this worker must get to empty their inboxes.
                context.waker().wake_by_ref();
            }
            ready!(self.next_check.poll(context));
            if self.check(Instant::now())? {
                return Poll::Ready(Ok(()));
            }
        }
    }

    fn hear(&mut self) -> Result<(), String> {
        const MALFORMED: &str = "the server sent a malformed message";
        (self.silent_since, self.asked) = (Instant::now(), false);
        let exchange = &*self.exchange;
        while let Some(Header { tag, length }) = Header::parse(&self.inbox).or(Err(MALFORMED))? {
            if server::longest(tag).is_none_or(|longest| length > longest.min(MESSAGE_LIMIT)) {
                return Err(MALFORMED.to_owned());
            }
            let Some(body) = self.inbox.get(Header::SIZE..Header::SIZE + length) else { break };
            match tag {
                server::NOTIFICATION => {
                    let notification = Notification::parse(body).ok_or(MALFORMED)?;
                    if notification.channel == exchange.marker_channel.as_bytes() {
                        lock(&exchange.board).hear_marker(notification.payload);
                    } else {
                        exchange.servers.listening.received.count();
                        lock(&exchange.board).hear_notification(&notification, body);
                    }
                }
                server::READY => lock(&exchange.board).hear_ready(),
                server::ERROR => return Err(server_error(body).message().to_owned()),
                _ => {}
            }
            self.inbox.consume(Header::SIZE + length);
        }
        Ok(())
    }

    fn write(&mut self, context: &mut Context<'_>) -> Result<(), String> {
        if let Some(sql) = lock(&self.exchange.board).next_batch(context.waker()) {
            to_server::query(&mut self.outbox, sql);
        }
        match self.stream.poll_drain(context, &mut self.outbox) {
            Poll::Ready(Err(error)) => Err(error.to_string()),
            _ => Ok(()),
        }
    }

    /// Tells whether the board has been closed for want of members.
    fn check(&mut self, now: Instant) -> Result<bool, String> {
        self.next_check.set_after(now, CHECK_EVERY);
        let (servers, mut board) = (&self.exchange.servers, lock(&self.exchange.board));
        let before = mem::replace(&mut self.vacancy, board.vacancy());
        if before.is_some() && before == self.vacancy {
            board.close(&Loss::connection("it was unused"));
            return Ok(true);
        }
        if servers.in_use().is_some_and(|server| server != self.server) {
            return Err("the backend has moved to another server".to_owned());
        }
        if servers.is_withdrawn(self.server, &self.stream) {
            return Err("the server's name no longer has its address".to_owned());
        }
        if now - self.silent_since >= servers.backend.config().connect_timeout {
            if mem::replace(&mut self.asked, true) {
                return Err("no answer within connect_timeout".to_owned());
            }
            self.silent_since = now;
            drop(board.fence());
        }
        Ok(false)
    }
}

/// However the task ends, no listener is left waiting for it.
impl Drop for Link {
    fn drop(&mut self) {
        lock(&self.exchange.board).close(&Loss::connection("its task has ended"));
    }
}
