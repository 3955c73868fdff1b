//! Failing a batch as a server would, while the client has no connection.

use std::ops::ControlFlow;
use std::task::Poll;

use stillwell_runtime::Client;
use stillwell_runtime::net::Buffer;

use super::Session;
use super::attend::send;
use super::unserved::{Skip, Skipped};
use crate::failure::{Failure, Reason, Severity};
use crate::listener::Listener;
use crate::wire::tag::IDLE;
use crate::wire::to_client;

/// Fails what waited for a connection, or the whole session if it can't go on.
pub(super) async fn refuse(
    listener: &Listener,
    client: &mut Client,
    session: &mut Session,
    failure: Failure,
) -> ControlFlow<()> {
    if spares_session(&failure) {
        return fail_batch(listener, client, session, &failure, IDLE).await.map_continue(drop);
    }
    session.dismiss(listener, client, failure).await;
    ControlFlow::Break(())
}

pub(super) fn spares_session(failure: &Failure) -> bool {
    matches!(failure.reason(), Reason::QueueTimeout | Reason::Cancelled)
}

/// Leaves the client with that transaction `status`. Tells whether the batch had a request that
/// could fail.
pub(super) async fn fail_batch(
    listener: &Listener,
    client: &mut Client,
    session: &mut Session,
    failure: &Failure,
    status: u8,
) -> ControlFlow<(), bool> {
    // Its last connection no longer has just its statements.
    session.turns += 1;
    session.visit.let_go();
    let (mut out, mut is_told) = (Buffer::new(), false);
    loop {
        let report = |out: &mut Buffer| {
            failure.write(Severity::Error, out);
            is_told = true;
        };
        let skipped = skip(client, session, Skip::First, &mut out, report).await?;
        // If that batch was a BEGIN, the next must not run outside its transaction.
        let endangers_next =
            skipped == Skipped::Followed && status == IDLE && spares_session(failure);
        if skipped == Skipped::Never || endangers_next && failure.reason() != Reason::Cancelled {
            session.dismiss(listener, client, failure.clone()).await;
            return ControlFlow::Break(());
        }
        to_client::ready(&mut out, status);
        if !endangers_next {
            listener.note(client, failure);
            return send(client, &mut out).await.map_continue(|()| is_told);
        }
        send(client, &mut out).await?;
    }
}

/// For a batch whose error the client has been sent.
pub(super) async fn skip_rest(
    client: &mut Client,
    session: &mut Session,
    status: u8,
) -> ControlFlow<()> {
    let mut out = Buffer::new();
    if skip(client, session, Skip::UntilSync, &mut out, |_| ()).await? != Skipped::Never {
        to_client::ready(&mut out, status);
    }
    send(client, &mut out).await
}

/// Discards a batch to its end, however long that takes to come.
async fn skip(
    client: &mut Client,
    session: &mut Session,
    mut skip: Skip,
    out: &mut Buffer,
    mut report: impl FnMut(&mut Buffer),
) -> ControlFlow<(), Skipped> {
    let Session { upstream, state, .. } = session;
    loop {
        match skip.advance(upstream, &mut state.statements, out, &mut report) {
            // The client may be waiting for the error before it sends its Sync.
            Skipped::Partly => {
                send(client, out).await?;
                if !matches!(client.stream.read(upstream.inbox()).await, Ok(1..)) {
                    return ControlFlow::Break(());
                }
            }
            Skipped::Wholly
                if matches!(client.stream.try_read(upstream.inbox()), Poll::Ready(Ok(1..))) => {}
            skipped => return ControlFlow::Continue(skipped),
        }
    }
}
