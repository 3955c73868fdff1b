//! One client connection, from its admission to its close.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, now, poll_share, recycled};
use stillwell_runtime::{Activity, Client, HalfClose, NotAdmitted, Order, Origin, Service};

use crate::backend::Affinity;
use crate::badge::Badge;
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
/// How long an idle client that is to leave may still send a request. A close that crosses a request
/// on its way is an error to the client, and `Connection: close` in the answer is none.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

impl Service for Listener {
    /// Not an `async fn`, which would keep its arguments twice in every idle task.
    fn serve(self: Arc<Self>, client: Client) -> impl Future<Output = ()> + 'static {
        let mut session = Session {
            listener: self,
            client,
            input: Buffer::new(),
            affinity: Affinity::default(),
            origin: None,
            is_first: true,
            is_refused: false,
        };
        async move { session.run().await }
    }
}

/// All that is kept of a client between its requests.
struct Session {
    listener: Arc<Listener>,
    client: Client,
    input: Buffer,
    affinity: Affinity,
    origin: Option<Box<Origin>>,
    is_first: bool,
    is_refused: bool,
}

/// The task may be dropped wherever it stands: by a kill, or at the end of a drain.
impl Drop for Session {
    fn drop(&mut self) {
        self.affinity.end(self.client.id);
        // What the client has of a response must not look whole.
        if self.client.card.activity() == Activity::Active {
            self.client.stream.reset();
        }
    }
}

impl Session {
    async fn run(&mut self) {
        let Some(admission) = recycled(self.enter()).await else { return };
        let next = match admission {
            Ok(()) => self.serve_requests().await,
            Err(refusal) => recycled(self.refuse(refusal)).await,
        };
        self.client.card.rest(self.client.card.since());
        self.affinity.end(self.client.id);
        if next == Next::Linger || self.client.stream.is_tls() {
            recycled(self.close(next)).await;
        }
    }

    async fn close(&mut self, next: Next) {
        let (Client { stream, deadline, card, .. }, now) = (&mut self.client, now());
        self.input.clear();
        card.rest(now);
        deadline.set_after(now, LINGER);
        if next == Next::Linger {
            stream.linger(deadline).await
        } else {
            stream.finish(deadline).await
        }
    }

    /// `None` if the client has failed before it could be told anything in HTTP.
    async fn enter(&mut self) -> Option<Result<(), NotAdmitted>> {
        let admission = self.client.admit(HalfClose::Allowed).await;
        if let Some(renewed) = self.client.renewed() {
            self.listener = renewed;
        }
        if self.listener.connection_rules.as_ref().is_some_and(|it| !it.admit(&mut self.client)) {
            return None;
        }
        if let Some(entrance) = &self.listener.entrance
            && !recycled(entrance.enter(&mut self.client, &mut self.input)).await
        {
            return None;
        }
        if let Some(reporter) = &self.listener.reporter {
            self.client.card.begin(Activity::Opening, Instant::now());
            reporter.connected(&self.client);
        }
        Some(admission)
    }

    #[inline]
    fn transaction(&mut self) -> Transaction<'_> {
        if self.origin.is_none() && self.listener.needs_origin() {
            self.origin = Some(Box::new(self.client.origin()));
        }
        let caller = Caller {
            channel: Channel::Socket(&mut self.client.stream),
            input: &mut self.input,
            deadline: &mut self.client.deadline,
            affinity: &mut self.affinity,
            origin: self.origin.as_deref().unwrap_or(Origin::UNKNOWN),
            badge: Badge::of_connection(&self.client.card),
            id: self.client.id,
            is_first: self.is_first,
        };
        Transaction::new(caller, &self.listener)
    }

    async fn serve_requests(&mut self) -> Next {
        loop {
            if !self.await_request().await {
                if self.is_first && self.listener.reporter.is_some() {
                    self.report_silence();
                }
                return Next::Close;
            }
            if self.is_first && self.may_be_http2() && recycled(self.try_http2(None)).await {
                return Next::Linger;
            }
            match recycled(async { self.transaction().run().await }).await {
                Next::Request => self.is_first = false,
                ending => return ending,
            }
        }
    }

    #[cold]
    fn report_silence(&mut self) {
        let has_timed_out = self.client.deadline.at().is_some_and(|at| at <= Instant::now());
        self.transaction().report_silence(has_timed_out);
    }

    async fn refuse(&mut self, refusal: NotAdmitted) -> Next {
        self.is_refused = true;
        let has_asked = self.await_request().await;
        let failure = match refusal {
            NotAdmitted::Refused | NotAdmitted::TimedOut => Failure::TooManyClients,
            NotAdmitted::Gone if has_asked => Failure::Abandoned,
            NotAdmitted::Gone => return Next::Close,
        };
        if self.may_be_http2() && self.try_http2(Some(failure)).await {
            return Next::Linger;
        }
        self.transaction().refuse(failure).await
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
    async fn try_http2(&mut self, refusal: Option<Failure>) -> bool {
        let Self { client, input, .. } = self;
        while input.len() < PREFACE_START.len()
            && PREFACE_START.starts_with(input)
            && let Ok(Ok(1..)) = client.deadline.bound(client.stream.read(input)).await
        {}
        let is_http2 = self.listener.config.http2
            && (self.input.starts_with(PREFACE_START) || self.has_chosen_http2());
        if is_http2 {
            let input = std::mem::take(&mut self.input);
            Box::pin(http2::serve(&mut self.listener, &mut self.client, input, refusal)).await;
        }
        is_http2
    }

    /// Tells whether a request has begun. If none has, nothing is owed to the client.
    fn await_request(&mut self) -> impl Future<Output = bool> {
        let since = now();
        if !self.is_first {
            self.client.card.rest(since);
        }
        self.client.deadline.set_after(since, self.patience());
        poll_fn(move |context| self.poll_request(context, since))
    }

    #[inline]
    fn patience(&self) -> Duration {
        match (self.is_first, self.is_refused) {
            (false, _) => self.listener.config.idle_timeout,
            (true, false) => self.listener.config.head_timeout,
            (true, true) => WAIT_BEFORE_REFUSING,
        }
    }

    #[cold]
    fn obey(&mut self, idle_since: Instant) {
        let mut end = self.client.deadline.at();
        if self.client.card.has(Order::Renew) {
            self.listener.follow(&self.client);
            end = idle_since.checked_add(self.patience());
        }
        // A client whose first request fails doesn't send it again, so that one is waited for.
        let is_leaving = self.client.card.has(Order::Leave) && !self.is_first;
        match end.into_iter().chain(is_leaving.then(|| Instant::now() + GRACE)).min() {
            Some(end) => self.client.deadline.set(end),
            None => self.client.deadline.clear(),
        }
    }

    #[inline]
    fn poll_request(&mut self, context: &mut Context<'_>, idle_since: Instant) -> Poll<bool> {
        if self.client.card.has_orders() {
            self.obey(idle_since);
        }
        // One read can bring thousands of requests that rules answer without a wait.
        if !self.input.is_empty() {
            std::task::ready!(poll_share(context));
        }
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
