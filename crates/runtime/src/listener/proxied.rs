//! Clients that come through another proxy, which names them in a PROXY header.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use stillwell_config::transport::{Peers, Proxies};
use stillwell_net::{Peer, proxy};
use strum::{IntoStaticStr, VariantArray};

use super::Client;
use crate::metrics::{Counters, Labels, Metric, Metrics};

const HEADERS: Metric = Metric::new(
    "stillwell_listener_proxy_headers_total",
    "Connections that had to begin with a PROXY header, by what they began with",
);

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Proxied,
    /// The header names no client.
    Local,
    Untrusted,
    Invalid,
    TimedOut,
    Closed,
}

/// Stands before the protocol, and before admission, on a listener with `accept_proxy`.
pub(super) struct Reception {
    senders: Peers,
    timeout: Duration,
    outcomes: Counters<Outcome>,
}

impl Reception {
    pub(super) fn new(metrics: &Metrics, config: &Proxies, labels: &Labels) -> Option<Self> {
        Some(Self {
            senders: config.header_senders()?.clone(),
            timeout: config.header_timeout,
            outcomes: metrics.counters(HEADERS, labels, "outcome"),
        })
    }

    /// Tells whether the client may go on.
    pub(super) async fn receive(&self, client: &mut Client) -> bool {
        let outcome = self.read_header(client).await.unwrap_or_else(|(outcome, cause)| {
            client.log_failure("a PROXY header was refused", &cause);
            outcome
        });
        self.outcomes.count(outcome);
        matches!(outcome, Outcome::Proxied | Outcome::Local)
    }

    async fn read_header(&self, client: &mut Client) -> Result<Outcome, (Outcome, String)> {
        if !self.senders.contains(client.peer().ip()) {
            return Err((Outcome::Untrusted, "the peer is not a listed proxy".to_owned()));
        }
        client.deadline.set_after(Instant::now(), self.timeout);
        let received = client.deadline.bound(proxy::receive(&mut client.stream)).await;
        // Its timer remembers this task, and another will serve the client.
        client.deadline = Default::default();
        match received {
            Ok(Ok(Some(ends))) => {
                client.card.peer.set(true_peer(ends.source, client.peer()));
                client.destination = Some(Box::new(ends.destination));
                Ok(Outcome::Proxied)
            }
            Ok(Ok(None)) => Ok(Outcome::Local),
            // That is how a plain health check looks.
            Ok(Err(error)) if error.kind() == ErrorKind::NotConnected => Ok(Outcome::Closed),
            Ok(Err(error)) => Err((Outcome::Invalid, error.to_string())),
            Err(_) => Err((Outcome::TimedOut, "it took longer than proxy_header_timeout".into())),
        }
    }
}

/// A proxy's loopback is not ours: a client that it names so is on the proxy's host, and must get
/// none of the trust that this host's own clients have.
fn true_peer(source: SocketAddr, proxy: Peer) -> Peer {
    match (Peer::from(source), proxy) {
        (client, Peer::Ip(address)) if client.is_local() && !proxy.is_local() => {
            Peer::Ip(SocketAddr::new(address.ip(), source.port()))
        }
        (client, _) => client,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_on_the_loopback_of_a_remote_proxy_has_that_proxys_address() {
        let peer = |text: &str| Peer::Ip(text.parse().unwrap());
        for (source, proxy, expected) in [
            ("127.0.0.1:5", peer("192.0.2.9:1"), "192.0.2.9:5"),
            ("[::ffff:127.0.0.1]:5", peer("192.0.2.9:1"), "192.0.2.9:5"),
            ("[::1]:5", peer("127.0.0.1:1"), "[::1]:5"),
            ("127.0.0.1:5", Peer::Unix, "127.0.0.1:5"),
            ("192.0.2.1:5", peer("192.0.2.9:1"), "192.0.2.1:5"),
        ] {
            assert_eq!(true_peer(source.parse().unwrap(), proxy), peer(expected));
        }
    }
}
