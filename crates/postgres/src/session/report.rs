//! Answering pgpool-II's `SHOW` commands, which no server is sent.

use std::ops::ControlFlow;

use stillwell_runtime::net::Buffer;
use stillwell_runtime::{Activity, Client};

use super::Session;
use super::attend::send;
use super::roaming::lot::own_standby;
use crate::console::{Asker, Dialogue, Role};
use crate::listener::Listener;
use crate::server::Pool;
use crate::visit::Figure;

/// Takes the batch that [`is_asked`](crate::console::is_asked) has found, and sends its replies after
/// those in `out`. The client's transaction `status` stays as it is.
pub(super) async fn report(
    (listener, pool): (&Listener, &Pool),
    client: &mut Client,
    session: &mut Session,
    status: u8,
    mut out: Buffer,
) -> ControlFlow<()> {
    let standby = own_standby(pool, session, client.id);
    let Session { upstream, state, visit, .. } = session;
    visit.turn_to(Activity::Active);
    let role = Role::of(&listener.config, visit.user().as_bytes());
    let mut asker = Asker::new(role, listener, Some(pool.servers()), visit);
    asker.server = standby.or(asker.server);
    let perform = async |statement| listener.console.perform(statement, asker.clone()).await;
    let mut dialogue = Dialogue::new(status);
    while let Ok(Some(header)) = upstream.next() {
        let message = (header.tag, upstream.head(header));
        if let Some(failure) = dialogue.take(message, &mut out, &perform).await {
            listener.note(client, &failure);
        }
        upstream.discard(header);
        if !dialogue.is_mid_batch() {
            break;
        }
    }
    state.statements.close(b"");
    visit.add(Figure::Sent, out.len());
    send(client, &mut out).await
}
