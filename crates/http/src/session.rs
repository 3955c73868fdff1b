//! One client connection, from its admission to its close.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, recycled};
use stillwell_runtime::{Client, HalfClose, NotAdmitted, Origin, Service};

use crate::backend::Affinity;
use crate::channel::Channel;
use crate::failure::Failure;
use crate::http2::{self, PREFACE_START};
use crate::listener::Listener;
use crate::transaction::{Caller, Next, Transaction};
use crate::wire::skip_empty_lines;

/// How long a closing client may go on sending before it is reset.
const LINGER: Duration = Duration::from_secs(5);
/// Many clients take a response that comes before their request for a broken connection.
const WAIT_BEFORE_REFUSING: Duration = Duration::from_secs(1);

impl Service for Listener {
    /// Not an `async fn`, which would keep its arguments twice in every idle task.
    fn serve(self: Arc<Self>, client: Client) -> impl Future<Output = ()> + 'static {
        let mut session = Session {
            client,
            input: Buffer::new(),
            affinity: Affinity::default(),
            origin: None,
            is_first: true,
        };
        async move { session.run(&self).await }
    }
}

/// All that is kept of a client between its requests.
struct Session {
    client: Client,
    input: Buffer,
    affinity: Affinity,
    origin: Option<Box<Origin>>,
    is_first: bool,
}

impl Session {
    async fn run(&mut self, listener: &Arc<Listener>) {
        let Some(admission) = recycled(self.enter(listener)).await else { return };
        let next = match admission {
            Ok(()) => self.serve_requests(listener).await,
            Err(refusal) => recycled(self.refuse(listener, refusal)).await,
        };
        self.affinity.end(self.client.id);
        if next == Next::Linger || self.client.stream.is_tls() {
            recycled(self.close(next)).await;
        }
    }

    async fn close(&mut self, next: Next) {
        let Client { stream, deadline, .. } = &mut self.client;
        self.input.clear();
        deadline.set_after(Instant::now(), LINGER);
        if next == Next::Linger {
            stream.linger(deadline).await
        } else {
            stream.finish(deadline).await
        }
    }

    /// `None` if the client has failed before it could be told anything in HTTP.
    async fn enter(&mut self, listener: &Listener) -> Option<Result<(), NotAdmitted>> {
        let admission = self.client.admit(HalfClose::Allowed).await;
        if let Some(entrance) = &listener.entrance
            && !recycled(entrance.enter(&mut self.client, &mut self.input)).await
        {
            return None;
        }
        self.origin = listener.needs_origin().then(|| Box::new(self.client.origin()));
        Some(admission)
    }

    #[inline]
    fn caller(&mut self) -> Caller<'_> {
        Caller {
            channel: Channel::Socket(&mut self.client.stream),
            input: &mut self.input,
            deadline: &mut self.client.deadline,
            affinity: &mut self.affinity,
            origin: self.origin.as_deref().unwrap_or(Origin::UNKNOWN),
            id: self.client.id,
            is_first: self.is_first,
        }
    }

    async fn serve_requests(&mut self, listener: &Arc<Listener>) -> Next {
        loop {
            let config = &listener.config;
            if !self
                .await_request(if self.is_first {
                    config.head_timeout
                } else {
                    config.idle_timeout
                })
                .await
            {
                return Next::Close;
            }
            if self.is_first
                && self.may_be_http2()
                && recycled(self.try_http2(listener, None)).await
            {
                return Next::Linger;
            }
            match recycled(async { Transaction::new(self.caller(), listener).run().await }).await {
                Next::Request => self.is_first = false,
                ending => return ending,
            }
        }
    }

    async fn refuse(&mut self, listener: &Arc<Listener>, refusal: NotAdmitted) -> Next {
        let has_asked = self.await_request(WAIT_BEFORE_REFUSING).await;
        let failure = match refusal {
            NotAdmitted::Refused | NotAdmitted::TimedOut => Failure::TooManyClients,
            NotAdmitted::Gone if has_asked => Failure::Abandoned,
            NotAdmitted::Gone => return Next::Close,
        };
        if self.may_be_http2() && self.try_http2(listener, Some(failure)).await {
            return Next::Linger;
        }
        Transaction::new(self.caller(), listener).fail(failure).await
    }

    #[inline]
    fn may_be_http2(&self) -> bool {
        matches!(*self.input, [b'P'] | [b'P', b'R', ..]) || self.has_chosen_http2()
    }

    #[inline]
    fn has_chosen_http2(&self) -> bool {
        self.client.stream.application_protocol() == Some(b"h2")
    }

    /// Serves the whole connection if it speaks HTTP/2, and tells whether it did.
    async fn try_http2(&mut self, listener: &Arc<Listener>, refusal: Option<Failure>) -> bool {
        let Self { client, input, .. } = self;
        while input.len() < PREFACE_START.len()
            && PREFACE_START.starts_with(input)
            && let Ok(Ok(1..)) = client.deadline.bound(client.stream.read(input)).await
        {}
        let is_http2 = listener.config.http2
            && (self.input.starts_with(PREFACE_START) || self.has_chosen_http2());
        if is_http2 {
            let input = std::mem::take(&mut self.input);
            Box::pin(http2::serve(listener, &mut self.client, input, refusal)).await;
        }
        is_http2
    }

    /// Tells whether a request has begun. If none has, nothing is owed to the client.
    fn await_request(&mut self, timeout: Duration) -> impl Future<Output = bool> {
        let since = Instant::now();
        self.client.deadline.set_after(since, timeout);
        poll_fn(move |context| self.poll_request(context, since))
    }

    #[inline]
    fn poll_request(&mut self, context: &mut Context<'_>, idle_since: Instant) -> Poll<bool> {
        loop {
            skip_empty_lines(&mut self.input);
            if !matches!(*self.input, [] | [b'\r']) {
                return Poll::Ready(true);
            }
            match self.client.stream.poll_read(context, &mut self.input) {
                Poll::Ready(Ok(1..)) => {}
                Poll::Ready(_) => return Poll::Ready(false),
                Poll::Pending => break,
            }
        }
        self.input.compact();
        if self.client.poll_shed(idle_since).is_ready() {
            return Poll::Ready(false);
        }
        self.client.deadline.poll(context).map(|()| false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_of_future<F>(_: fn(Arc<Listener>, Client) -> F) -> usize {
        size_of::<F>()
    }

    #[test]
    fn an_idle_clients_task_is_small() {
        let size = size_of_future(Listener::serve);
        assert!(size < 500, "{size} bytes");
    }
}
