//! Replication connections, which pass through unpooled.
//!
//! After the login, each has a server connection to itself, and its bytes are not looked at.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use stillwell_runtime::net::{Buffer, Stream};
use stillwell_runtime::{Activity, Client};

use crate::cancel::{Outcome, Registration};
use crate::cluster::Tether;
use crate::failure::Reason;
use crate::listener::part;
use crate::login::Apart;
use crate::server::Servers;
use crate::visit::Visit;

/// The `replication` parameter of a startup packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Physical,
    Logical,
}

/// A client that is logged in, and its server connection.
pub(crate) struct Link {
    pub(crate) servers: Arc<Servers>,
    pub(crate) connection: Apart,
    pub(crate) cancels: Registration,
    /// Whatever the client has sent beyond its login.
    pub(crate) inbox: Buffer,
}

impl Link {
    /// Returns when either side has ended, or the server's term. Nothing tells where a transaction
    /// or a message ends, so an order to leave is not followed, and a killed client is told nothing.
    pub(crate) async fn run(self, client: &mut Client, visit: Visit) {
        visit.stand_at(Activity::Tunnel);
        let Self { servers, connection, cancels, inbox } = self;
        let Apart { server, mut stream, welcome, tether } = connection;
        let forward_cancels = async {
            loop {
                let request =
                    poll_fn(|_| cancels.take_request().map_or(Poll::Pending, Poll::Ready));
                let request = request.await;
                let is_sent = servers.cancel(server, welcome.cancel_key.clone()).await;
                request.answer(if is_sent { Outcome::Forwarded } else { Outcome::Failed });
            }
        };
        tokio::select! {
            () = relay(&servers, &mut client.stream, &mut stream, inbox) => {}
            () = Tether::ended(tether.as_deref()) => {}
            () = poll_fn(|_| if visit.is_killed() { Poll::Ready(()) } else { Poll::Pending }) => {
                visit.note_ending(Reason::Killed);
                servers.cancel(server, welcome.cancel_key.clone()).await;
            }
            never = forward_cancels => { let _: Infallible = never; }
        }
        visit.note_end();
        drop((stream, cancels, visit));
        part(client, Buffer::new()).await;
    }
}

async fn relay(servers: &Servers, client: &mut Stream, server: &mut Stream, mut upstream: Buffer) {
    let mut downstream = Buffer::new();
    let server_has_ended = poll_fn(|context| {
        // In turns, or a flood of WAL would keep the server from hearing that its standby lives.
        loop {
            match pump(context, server, &mut downstream, client) {
                Poll::Ready(false) => return Poll::Ready(true),
                down => match (down, pump(context, client, &mut upstream, server)) {
                    (_, Poll::Ready(false)) => return Poll::Ready(false),
                    (Poll::Pending, Poll::Pending) => {
                        return client.poll_broken(context).map(|()| false);
                    }
                    _ => {}
                },
            }
        }
    });
    if !server_has_ended.await {
        // The server may have last words, such as the reason why it takes no more.
        server.shutdown();
        let rest = async {
            while poll_fn(|context| pump(context, server, &mut downstream, client)).await {}
        };
        let _ = servers.errand_deadline().bound(rest).await;
    }
}

/// Passes on what is held, and reads once. `false` once `from` has ended or `to` is broken.
fn pump(
    context: &mut Context<'_>,
    from: &mut Stream,
    held: &mut Buffer,
    to: &mut Stream,
) -> Poll<bool> {
    let Poll::Ready(drained) = to.poll_drain(context, held) else {
        from.mute();
        return Poll::Pending;
    };
    Poll::Ready(drained.is_ok() && matches!(ready!(from.poll_read(context, held)), Ok(1..)))
}
