//! Finding the process that has the client which a cancel request names.
//!
//! A key says nothing of who gave it, so all are asked: this process, those that it has taken over
//! from, and then every peer at once. Peers are asked with a packet of Stillwell's own, which they
//! answer with one byte and never pass to their own peers.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use stillwell_config::Address;
use stillwell_config::postgres::{self as config, Section};
use stillwell_config::tls::{BackendTls, TlsMode};
use stillwell_config::transport::ProxyVersion;
use stillwell_runtime::Runtime;
use stillwell_runtime::names::{Name, Names};
use stillwell_runtime::net::tls::Connector;
use stillwell_runtime::net::{self, Buffer, Deadline, Stream, proxy};
use stillwell_runtime::succession::Succession;
use tokio::sync::Semaphore;

use super::{Outcome, deliver};
use crate::wire::{CancelKey, Fields, to_server};
use crate::{lock, tls};

/// Anybody can send a request with a key that nobody has, so these bound what that costs.
const SEARCHES_AT_ONCE: usize = 32;
const CONNECTIONS_AT_ONCE: usize = 256;
/// For a whole search, with any wait for its turn.
const PATIENCE: Duration = Duration::from_secs(5);

/// A peer's answers.
const FOUND: u8 = b'Y';
const NOT_HERE: u8 = b'-';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Client,
    Peer,
}

pub(crate) struct Forwarder {
    succession: Succession,
    names: Names,
    /// Keeps peers' names resolved, so that no request waits for a lookup.
    followed: Mutex<Vec<Name>>,
    searches: Semaphore,
    connections: Semaphore,
    /// It checks no certificate: peers are known by their addresses alone.
    connector: Option<Connector>,
}

/// One request, on its way to the peers of the listener that it came through.
struct Search<'a> {
    forwarder: &'a Forwarder,
    listener: &'a config::Listener,
    key: &'a CancelKey,
}

impl Forwarder {
    pub(crate) fn start(runtime: &Runtime) -> Self {
        runtime.succession().answer_with(|request| async move {
            let Ok(key) = CancelKey::parse(Fields(&request)) else { return false };
            deliver(key).await != Outcome::UnknownKey
        });
        let tls = BackendTls { mode: TlsMode::Require, ..BackendTls::default() };
        Self {
            succession: runtime.succession().clone(),
            names: runtime.names().clone(),
            followed: Mutex::default(),
            searches: Semaphore::new(SEARCHES_AT_ONCE),
            connections: Semaphore::new(CONNECTIONS_AT_ONCE),
            connector: Connector::new(&tls, tls::PROTOCOL).ok(),
        }
    }

    pub(crate) fn configure(&self, section: &Section) {
        let peers = section.listener.values().flat_map(|listener| &listener.peers);
        *lock(&self.followed) = peers.filter_map(|peer| Some(self.follow(peer)?.0)).collect();
    }

    /// Returns once the request has been dealt with, wherever that was.
    pub(crate) async fn cancel(
        &self,
        listener: &config::Listener,
        key: CancelKey,
        origin: Origin,
    ) -> Outcome {
        match deliver(key.clone()).await {
            Outcome::UnknownKey => {}
            outcome => return outcome,
        }
        let mut bytes = Buffer::new();
        key.write(&mut bytes);
        if Deadline::after(PATIENCE).bound(self.succession.forward(&bytes)).await == Ok(true) {
            return Outcome::Predecessor;
        }
        match origin {
            Origin::Peer => Outcome::NotHere,
            Origin::Client if listener.peers.is_empty() => Outcome::UnknownKey,
            Origin::Client => {
                let search = Search { forwarder: self, listener, key: &key };
                Deadline::after(PATIENCE).bound(search.run()).await.unwrap_or(Outcome::PeerFailed)
            }
        }
    }

    /// What a peer is told before its connection is closed.
    pub(crate) fn answer(outcome: Outcome) -> u8 {
        if matches!(outcome, Outcome::NotHere | Outcome::UnknownKey) { NOT_HERE } else { FOUND }
    }

    fn follow(&self, peer: &Address) -> Option<(Name, u16)> {
        match peer {
            Address::Host { name, port } if !peer.is_local() => {
                Some((self.names.follow(name), *port))
            }
            _ => None,
        }
    }
}

impl Search<'_> {
    /// Ends with the first peer that has the client, however long the others take.
    async fn run(&self) -> Outcome {
        let _turn = self.forwarder.searches.acquire().await;
        let peers = self.listener.peers.iter();
        first_to_find(peers.map(|peer| self.ask_each_address(peer))).await
    }

    async fn ask_each_address(&self, peer: &Address) -> Outcome {
        let Some((mut name, port)) = self.forwarder.follow(peer) else {
            return self.ask(peer.clone()).await;
        };
        let hosts: BTreeSet<_> = name.next().await.into_iter().collect();
        if hosts.is_empty() {
            return Outcome::PeerFailed;
        }
        let addresses = hosts.into_iter().map(|host| Address::Ip(SocketAddr::new(host, port)));
        first_to_find(addresses.map(|address| self.ask(address))).await
    }

    /// A peer's listener is most likely like this one, but it may differ in `accept_proxy`.
    async fn ask(&self, peer: Address) -> Outcome {
        let _place = self.forwarder.connections.acquire().await;
        let listening = &self.listener.listening;
        let has_header = listening.proxies.header_senders().is_some();
        for has_header in [has_header, !has_header] {
            let Ok(mut stream) = net::connect(&peer, &listening.tcp).await else { break };
            match self.exchange(&mut stream, has_header).await {
                Some(FOUND) => return Outcome::Peer,
                Some(NOT_HERE) => return Outcome::UnknownKey,
                _ => {}
            }
        }
        tracing::debug!(%peer, "a peer did not answer a cancel request");
        Outcome::PeerFailed
    }

    async fn exchange(&self, stream: &mut Stream, has_header: bool) -> Option<u8> {
        let mut out = Buffer::new();
        if has_header {
            proxy::write(ProxyVersion::V2, None, &mut out);
        }
        if self.key.is_encrypted {
            to_server::ssl_request(&mut out);
            match ask_for_byte(stream, &mut out).await? {
                tls::AGREED => {
                    self.forwarder.connector.as_ref()?.connect(stream, "localhost").await.ok()?
                }
                tls::DECLINED => {}
                _ => return None,
            }
        }
        to_server::peer_cancel_request(&mut out, self.key);
        ask_for_byte(stream, &mut out).await
    }
}

async fn ask_for_byte(stream: &mut Stream, request: &mut Buffer) -> Option<u8> {
    poll_fn(|context| stream.poll_drain(context, request)).await.ok()?;
    let mut answer = Buffer::new();
    stream.read(&mut answer).await.ok()?;
    if let [byte] = *answer { Some(byte) } else { None }
}

async fn first_to_find(questions: impl Iterator<Item: Future<Output = Outcome>>) -> Outcome {
    let mut questions: Vec<_> = questions.map(Box::pin).collect();
    let mut verdict = Outcome::UnknownKey;
    poll_fn(|context| {
        questions.retain_mut(|question| {
            let Poll::Ready(outcome) = question.as_mut().poll(context) else { return true };
            if verdict != Outcome::Peer && outcome != Outcome::UnknownKey {
                verdict = outcome;
            }
            false
        });
        let is_over = verdict == Outcome::Peer || questions.is_empty();
        if is_over { Poll::Ready(verdict) } else { Poll::Pending }
    })
    .await
}
