//! From a new connection to its startup packet.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{io, mem};

use stillwell_runtime::Client;
use stillwell_runtime::net::{Buffer, Deadline, Elapsed, Peer};

use super::Halt;
use super::startup::{Packet, Startup};
use crate::cancel::{Forwarder, Origin, Outcome};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::tls;
use crate::wire::{CancelKey, Channel};

/// A cancel request is served here, before `max_clients` or the listener's TLS mode has a say.
/// `inbox` has the [`first_bytes`], and then whatever follows the packet.
pub(super) async fn read_startup(
    listener: &Listener,
    client: &mut Client,
    inbox: &mut Buffer,
) -> Result<Startup, Halt> {
    let peer = &client.peer();
    let Client { stream, deadline, .. } = client;
    let mut channel = Channel::new(stream);
    channel.inbox = mem::take(inbox);
    // As on the server, a Unix socket is never encrypted.
    let entrance = listener.tls.as_ref().filter(|_| *peer != Peer::Unix);
    if let Some(entrance) = entrance.filter(|_| tls::starts_handshake(&channel.inbox)) {
        shake_hands(listener, *peer, deadline, entrance.accept_direct(&mut channel)).await?;
    }
    let (mut asked_for_tls, mut asked_for_gss) = (false, false);
    loop {
        let packet = Packet::parse(&deadline.bound(channel.receive_packet()).await??)?;
        let (asked, entrance) = match packet {
            Packet::Startup(startup) => {
                *inbox = channel.inbox;
                return Ok(startup);
            }
            Packet::Cancel(key, origin) => {
                Box::pin(relay_cancel(listener, &mut channel, key, origin, deadline)).await;
                channel.stream.shutdown();
                return Err(Halt::Quietly);
            }
            Packet::SslRequest => (&mut asked_for_tls, entrance),
            Packet::GssRequest => (&mut asked_for_gss, None),
        };
        if mem::replace(asked, true) {
            return Err(Failure::client_protocol("encryption was requested twice").into());
        }
        match entrance.filter(|_| !channel.stream.is_tls()) {
            None => channel.outbox.push(tls::DECLINED),
            Some(_) if !channel.inbox.is_empty() => return Err(spoke_too_soon().into()),
            Some(entrance) => {
                shake_hands(listener, *peer, deadline, entrance.agree(&mut channel)).await?;
            }
        }
    }
}

/// A connection that says nothing gives way to others if descriptors run out.
pub(super) async fn first_bytes(listener: &Listener, client: &mut Client) -> Result<Buffer, Halt> {
    /// On top of what an idle HTTP client gets, since this one would not connect again.
    const GRACE: Duration = Duration::from_secs(2);
    client.deadline.set_after(Instant::now(), listener.config.login_timeout);
    let (mut bytes, idle_since) = (Buffer::new(), client.card.connected() + GRACE);
    let heard = poll_fn(|context| match client.stream.poll_read(context, &mut bytes) {
        Poll::Ready(Ok(1..)) => Poll::Ready(Ok(())),
        Poll::Ready(_) => Poll::Ready(Err(Halt::Quietly)),
        Poll::Pending if client.poll_shed(idle_since).is_ready() => Poll::Ready(Err(Halt::Quietly)),
        Poll::Pending => client.deadline.poll(context).map(|()| Err(Elapsed.into())),
    });
    heard.await?;
    client.stay();
    Ok(bytes)
}

/// A client whose handshake fails can't be sent an error, so the cause goes only to the log.
async fn shake_hands(
    listener: &Listener,
    peer: Peer,
    deadline: &mut Deadline,
    handshake: impl Future<Output = io::Result<()>>,
) -> Result<(), Halt> {
    let error = match deadline.bound(Box::pin(handshake)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it took longer than login_timeout".to_owned(),
    };
    listener.errors.count(Reason::TlsHandshake);
    tracing::info!(listener = %listener.name, %peer, ?error, "a client's TLS handshake failed");
    Err(Halt::Quietly)
}

fn spoke_too_soon() -> Failure {
    Failure::client_protocol("unencrypted data followed the request for TLS")
        .with_hint("The client is faulty, or somebody is tampering with its connection.")
}

/// The sender takes the close that follows to mean that its next query is safe.
async fn relay_cancel(
    listener: &Listener,
    channel: &mut Channel<'_>,
    key: Option<CancelKey>,
    origin: Origin,
    deadline: &mut Deadline,
) {
    let Some(key) = key else { return listener.cancels.count(Outcome::UnknownKey) };
    let key = CancelKey { is_encrypted: channel.stream.is_tls(), ..key };
    let cancel = deadline.bound(listener.console.forwarder.cancel(&listener.config, key, origin));
    // Some clients don't wait for the close. A peer that leaves has let its own client go on.
    let outcome = match origin {
        Origin::Client => cancel.await.ok(),
        Origin::Peer => channel.unless_closed(cancel).await.unwrap_or(Ok(Outcome::NotHere)).ok(),
    };
    let outcome = outcome.unwrap_or(Outcome::Failed);
    listener.cancels.count(outcome);
    if origin == Origin::Peer {
        channel.outbox.push(Forwarder::answer(outcome));
        let _ = channel.flush().await;
    }
}
