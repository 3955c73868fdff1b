//! From a client's request to the end of the lease that serves it.

use std::future::poll_fn;
use std::mem;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use stillwell_runtime::net::{Buffer, Stream, recycled};
use stillwell_runtime::pool::CloseReason;
use stillwell_runtime::{Activity, Client};

use super::conversation::Break;
use super::refusal::refuse;
use super::relay::Relay;
use super::{Session, Terms, deferral, errands, renewal};
use crate::failure::{Failure, Reason, Severity};
use crate::listener::{Listener, part, wait_for_request};
use crate::server::{Lease, Pool, WhenDown};
use crate::settings::Settings;
use crate::{cancel, catalog, visit};

/// How the wait for a server connection ends.
pub(super) enum Queued<T> {
    Served(T),
    /// With these replies, and without a server.
    Answered(Buffer),
    Failed(Failure),
    Gone,
}

/// Breaks if the session is over.
pub(super) async fn attend(
    listener: &Listener,
    pool: &Pool,
    client: &mut Client,
    session: &mut Session,
) -> ControlFlow<()> {
    let lease = loop {
        let queued = {
            let checkout =
                pin!(pool.servers().checkout(pool, WhenDown::Wait, &mut client.deadline));
            queue(checkout, &mut client.stream, session, Some((listener, pool))).await
        };
        let mut lease = match queued {
            Queued::Served(lease) => lease,
            Queued::Answered(mut replies) => return send(client, &mut replies).await,
            Queued::Failed(failure) => {
                return recycled(refuse(listener, client, session, failure)).await;
            }
            Queued::Gone => return ControlFlow::Break(()),
        };
        session.visit.hold(lease.connection_id(), lease.since());
        let (settings, refreshes) = (&session.state.settings, pool.watch.is_due());
        if !refreshes && is_prepared(pool, &lease, settings, client.id) {
            break lease;
        }
        let Err(failure) =
            recycled(prepare(pool, &mut lease, settings, client.id, refreshes)).await
        else {
            break lease;
        };
        let may_pass = lease.is_reused() && !errands::is_own_fault(&failure, settings);
        lease.close(CloseReason::ResetFailed);
        if !may_pass {
            recycled(session.dismiss(listener, client, failure)).await;
            return ControlFlow::Break(());
        }
    };
    let mut relay = Relay::new(listener, pool, client, session, lease, None);
    if let Err(cause) = relay.run().await {
        recycled(break_off(listener, relay, cause)).await;
        return ControlFlow::Break(());
    }
    let Some(mut unsent) = relay.release() else { return ControlFlow::Continue(()) };
    send(client, &mut unsent).await
}

#[inline]
pub(super) fn is_prepared(
    pool: &Pool,
    lease: &Lease<'_>,
    settings: &Arc<Settings>,
    client: u64,
) -> bool {
    lease.state.catalog.generation == pool.watch.generation() && lease.state.has(settings, client)
}

/// No statement of the client's may run until this has succeeded.
pub(super) async fn prepare(
    pool: &Pool,
    lease: &mut Lease<'_>,
    settings: &Arc<Settings>,
    client: u64,
    refreshes: bool,
) -> Result<(), Failure> {
    if refreshes {
        catalog::refresh(pool.servers(), &pool.watch, lease).await?;
    }
    lease.state.adopt(pool.watch.current());
    if !lease.state.has(settings, client) {
        errands::replay(pool.servers(), lease, settings).await?;
    }
    Ok(())
}

/// Sends notifications to a client that has no server connection, unless it falls too far behind.
pub(super) async fn notify(
    listener: &Listener,
    client: &mut Client,
    session: &Session,
    mut bytes: Buffer,
) -> ControlFlow<()> {
    let listening = &session.state.listening;
    let sent = poll_fn(|context| match client.stream.poll_drain(context, &mut bytes) {
        Poll::Ready(sent) => Poll::Ready(sent.map_err(|_| None)),
        Poll::Pending => listening.poll_lost(context).map(|failure| Err(Some(failure))),
    });
    let Err(failure) = sent.await else { return ControlFlow::Continue(()) };
    if let Some(failure) = failure {
        session.visit.note_ending(failure.reason());
        listener.report(client, &failure, Severity::Fatal, &mut bytes);
        part(client, bytes).await;
    }
    ControlFlow::Break(())
}

/// With `deferral`, a request that needs no server just now is answered rather than kept waiting.
#[inline]
pub(super) fn queue<T>(
    mut checkout: Pin<&mut impl Future<Output = Result<T, Failure>>>,
    stream: &mut Stream,
    session: &mut Session,
    deferral: Option<(&Listener, &Pool)>,
) -> impl Future<Output = Queued<T>> {
    let mut poll_checkout = move |context: &mut Context<'_>| {
        checkout
            .as_mut()
            .poll(context)
            .map(|lease| lease.map_or_else(Queued::Failed, Queued::Served))
    };
    let mut waited = false;
    poll_fn(move |context| {
        // After a wait, a client that has gone or cancelled is noticed before it is served.
        if !mem::replace(&mut waited, true) {
            if let served @ Poll::Ready(_) = poll_checkout(context) {
                return served;
            }
            let Session { state, upstream, .. } = &mut *session;
            if let Some((listener, pool)) = deferral
                && let Some(replies) =
                    deferral::defer(&Terms::new(listener, pool), &pool.watch, state, upstream)
            {
                return Poll::Ready(Queued::Answered(replies));
            }
            session.visit.stand_at(Activity::Waiting);
        }
        if session.visit.is_killed() {
            return Poll::Ready(Queued::Failed(visit::killed()));
        }
        if deferral.is_some_and(|(_, pool)| renewal::is_redirected(session.visit.card(), pool)) {
            // The request is still in hand, and begins again once the client has moved.
            return Poll::Ready(Queued::Answered(Buffer::new()));
        }
        if stream.poll_eof(context).is_ready() {
            session.visit.card().note_given_up();
            return Poll::Ready(Queued::Gone);
        }
        if let Some(request) = session.cancels.take_request() {
            request.answer(cancel::Outcome::Dequeued);
            let failure =
                Failure::new(Reason::Cancelled, "canceling statement due to user request");
            return Poll::Ready(Queued::Failed(
                failure.with_detail("It was waiting for a server connection."),
            ));
        }
        session.upstream.inbox().compact();
        poll_checkout(context)
    })
}

/// Tells the client why its session ends, and meanwhile saves the server connection if it can.
pub(super) async fn break_off(listener: &Listener, mut relay: Relay<'_>, mut cause: Break) {
    if let Break::ServerFault(failure) = &mut cause
        && failure.reason() == Reason::ServerLost
    {
        *failure = relay.loss().explain(failure);
    }
    if matches!(cause, Break::ClientGone) {
        relay.note_given_up();
    }
    let (client, visit, mut remains) = relay.break_up();
    let downstream = &mut remains.conversation.downstream;
    let mut last_words = Buffer::from(downstream.output());
    match &cause {
        Break::ClientGone | Break::Refused(_) => last_words.clear(),
        Break::ServerFarewell => {
            visit.note_ending(Reason::ServerLost);
            listener.errors.count(Reason::ServerLost);
        }
        Break::ClientFault(failure) | Break::ServerFault(failure) => {
            let mut error = Buffer::new();
            visit.note_ending(failure.reason());
            listener.report(client, failure, Severity::Fatal, &mut error);
            // Inside half a message it would pass for data.
            if downstream.is_between_messages() {
                last_words.append(&mut error);
            }
        }
    }
    let is_sent_away = matches!(&cause, Break::ClientFault(it) if it.reason() == Reason::Draining);
    let tell_client = async {
        if is_sent_away {
            wait_for_request(client).await;
        }
        if last_words.is_empty() {
            client.stream.shutdown();
        } else {
            part(client, last_words).await;
        }
    };
    let save_connection = async {
        match cause {
            Break::ClientGone | Break::ClientFault(_) | Break::Refused(_) => {
                remains.reclaim().await
            }
            Break::ServerFault(failure) if failure.reason() == Reason::ServerProtocol => {
                remains.lease.close(CloseReason::ProtocolError);
            }
            Break::ServerFault(_) | Break::ServerFarewell => {
                remains.lease.close(CloseReason::ServerLost)
            }
        }
        visit.let_go();
    };
    tokio::join!(tell_client, save_connection);
}

pub(super) async fn send(client: &mut Client, bytes: &mut Buffer) -> ControlFlow<()> {
    match poll_fn(|context| client.stream.poll_drain(context, bytes)).await {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    }
}
