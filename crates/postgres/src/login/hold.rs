//! Keeping new clients waiting while their pool is paused.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use stillwell_runtime::{Activity, Client};

use super::target::Target;
use super::{Halt, Names};
use crate::listener::Listener;
use crate::server::paused;

/// Gives what a reload has put in the place of the client's listener, if anything: the login is to
/// go by that. The wait comes before anything is asked of a server, so the server may be another by
/// its end. It lasts for up to `queue_timeout`, and doesn't count against `login_timeout`.
pub(super) async fn while_paused(
    first: &Listener,
    client: &mut Client,
    asked: &Names,
) -> Result<Option<Arc<Listener>>, Halt> {
    let mut has_waited = false;
    loop {
        let latest = client.card.renewal::<Listener>();
        let listener = latest.as_deref().unwrap_or(first);
        // The refusal of a database comes later, after that of a client which no rule allows.
        let target = Target::look_up(listener, &asked.database)
            .map(|(servers, _)| servers)
            .filter(|servers| servers.backend.has_pauses())
            .and_then(|_| Target::of(listener, asked).ok());
        let is_paused =
            |it: &Target| it.servers.backend.is_paused(&it.terms.pool_name(&it.names.user));
        let Some(target) = target.filter(is_paused) else {
            if has_waited {
                client.card.begin(Activity::Opening, Instant::now());
                client.deadline.set_after(client.card.since(), listener.config.login_timeout);
            }
            return Ok(latest);
        };
        if !std::mem::replace(&mut has_waited, true) {
            client.card.begin(Activity::Waiting, Instant::now());
            let timeout = target.servers.backend.config().queue_timeout;
            client.deadline.set_after(client.card.since(), timeout);
        }
        Box::pin(wait(client, &target, latest.as_ref())).await?;
    }
}

/// Until the pool is resumed, or there is a later listener than `known`.
async fn wait(
    client: &mut Client,
    target: &Target,
    known: Option<&Arc<Listener>>,
) -> Result<(), Halt> {
    let name = target.terms.pool_name(&target.names.user);
    let mut resumed = pin!(target.servers.backend.until_resumed(&name));
    poll_fn(|context| {
        let latest = client.card.renewal::<Listener>();
        if latest.as_ref().map(Arc::as_ptr) != known.map(Arc::as_ptr)
            || resumed.as_mut().poll(context).is_ready()
        {
            return Poll::Ready(Ok(()));
        }
        if client.stream.poll_eof(context).is_ready() {
            return Poll::Ready(Err(Halt::Quietly));
        }
        client.deadline.poll(context).map(|()| Err(paused().into()))
    })
    .await
}
