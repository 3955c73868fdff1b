//! What Stillwell runs on an idle server connection on its own account.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use stillwell_runtime::net::Buffer;

use super::connection::Applied;
use super::{assign, outgoing};
use crate::failure::{Failure, Reason};
use crate::server::{Lease, Servers};
use crate::settings::Settings;
use crate::wire::tag::{IDLE, server};
use crate::wire::{Channel, ChannelError, to_server};

/// A client's default of a deferrable transaction would have it wait for other clients' writers.
const AT_ONCE: &str = "SET transaction_deferrable = off";
/// RESET ALL leaves the two roles alone.
const RESETS: [&str; 4] = [AT_ONCE, "SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL"];

/// The longest row that an errand takes, which may hold a function's source.
const REPLY_LIMIT: usize = 16 << 20;
/// A connection's status while an errand has not come to its end.
const UNKNOWN: u8 = 0;

/// Gives a connection a client's settings, and nobody else's.
///
/// It is one transaction, so a failure undoes the resets too, and leaves the last client's.
pub(super) async fn replay(
    servers: &Servers,
    lease: &mut Lease<'_>,
    settings: &Arc<Settings>,
) -> Result<(), Failure> {
    let mut statements = Vec::new();
    if !matches!(lease.state.applied, Applied::Defaults) {
        statements.extend(RESETS.map(String::from));
    }
    statements.extend((!settings.is_empty()).then(|| assign::all(settings)));
    let mut request = Buffer::new();
    to_server::query(&mut request, statements.join("; "));
    run(servers, lease, request, |_, _| ()).await?;
    lease.state.applied = Applied::Exactly(Arc::clone(settings));
    Ok(())
}

/// Whether a replay that failed would fail on any connection. An old one may have died, or still be
/// under its last client's `statement_timeout`. And one that has had a temporary table takes no
/// other `temp_buffers`.
pub(super) fn is_own_fault(failure: &Failure, settings: &Settings) -> bool {
    failure.reason() == Reason::BadSetting && settings.get(b"temp_buffers").is_none()
}

/// Ends the connection's transaction, if it has one.
pub(crate) async fn roll_back(servers: &Servers, lease: &mut Lease<'_>) -> Result<(), Failure> {
    if lease.state.status == IDLE {
        return Ok(());
    }
    let mut request = Buffer::new();
    to_server::query(&mut request, "ROLLBACK");
    run(servers, lease, request, |_, _| ()).await
}

/// Runs one statement, and leaves the unnamed one alone. Its rows come in binary form.
pub(super) async fn run_aside(
    servers: &Servers,
    lease: &mut Lease<'_>,
    sql: &str,
    hear: impl FnMut(u8, &[u8]),
) -> Result<(), Failure> {
    let (mut requests, has_unnamed) = (Buffer::new(), lease.state.copies.has_unnamed);
    [AT_ONCE, sql].iter().for_each(|sql| outgoing::run(&mut requests, sql.as_bytes()));
    to_server::sync(&mut requests);
    let outcome = run(servers, lease, requests, hear).await;
    lease.state.copies.has_unnamed = has_unnamed;
    outcome
}

/// Sends one batch to an idle connection, and waits for it to be idle again. `hear` gets
/// the tag and body of each row, notification and other reply. After an error, the connection is
/// still fit for use if it says that it is idle.
pub(crate) async fn run(
    servers: &Servers,
    lease: &mut Lease<'_>,
    requests: Buffer,
    mut hear: impl FnMut(u8, &[u8]),
) -> Result<(), Failure> {
    let (tether, connection) = (lease.state.tether.clone(), &mut **lease);
    // What is left of the last one's replies would pass for this one's.
    if connection.state.status == UNKNOWN {
        return Err(Failure::server_lost("it broke off an earlier answer"));
    }
    connection.state.copies.has_unnamed = false;
    let mut channel = Channel::new(&mut connection.stream);
    (channel.outbox, channel.limit) = (requests, REPLY_LIMIT);
    connection.state.status = UNKNOWN;
    let exchange = async {
        let mut error = None;
        let inquiry = channel.inquire(|tag, body| {
            match tag {
                server::PARAMETER_STATUS => connection.state.reports.hear(body)?,
                server::ERROR => _ = error.get_or_insert_with(|| statement_error(body)),
                _ => hear(tag, body),
            }
            Ok(())
        });
        connection.state.status = inquiry.await.map_err(|cause| breakdown(cause, error.take()))?;
        error.map_or(Ok(()), Err)
    };
    let cut = poll_fn(|context| tether.as_ref().map_or(Poll::Pending, |it| it.poll_cut(context)));
    let unless_cut = async {
        tokio::select! {
            biased;
            cause = cut => Err(Failure::server_lost(cause)),
            outcome = exchange => outcome,
        }
    };
    let done = servers.errand_deadline().bound(unless_cut).await;
    done.unwrap_or_else(|_| Err(Failure::server_lost("no answer within connect_timeout")))
}

/// A server's last words say nothing about the values: it may be the last client's
/// `transaction_timeout` that has ended the connection.
fn breakdown(cause: ChannelError, last_words: Option<Failure>) -> Failure {
    match (last_words, cause) {
        (Some(failure), _) => failure.with_reason(Reason::ServerLost),
        (None, cause @ (ChannelError::Closed | ChannelError::Io(_))) => Failure::server_lost(cause),
        (None, cause) => Failure::server_protocol(cause),
    }
}

/// A timeout, a shutdown or a conflict with replay says nothing about them either.
fn statement_error(body: &[u8]) -> Failure {
    let failure = Failure::from_server(Reason::BadSetting, body);
    if matches!(failure.sqlstate().get(..2), Some("57" | "40")) {
        failure.with_reason(Reason::ServerLost)
    } else {
        failure
    }
}
