//! Ending a client's TLS.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use httpdate::HttpDate;
use stillwell_config::tls::Termination;
use stillwell_config::{http, tcp};
use stillwell_runtime::net::tls::{Acceptor, Fault};
use stillwell_runtime::net::{Buffer, enter_background};
use stillwell_runtime::{Client, Counters, Metric, Runtime, StartError};
use strum::{IntoStaticStr, VariantArray};

use super::{HTTP, HTTP1, HTTP2, TCP, setup_error};

const HANDSHAKES: Metric = Metric::new(
    "stillwell_listener_tls_handshakes_total",
    "TLS handshakes of HTTP and TCP clients, by how they ended",
);

/// The type of TLS's first record.
const HANDSHAKE_RECORD: u8 = 0x16;
/// How long a client that has failed may go on sending before it is reset.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Full,
    Resumed,
    NotTls,
    Closed,
    TimedOut,
    Incompatible,
    UnknownName,
    NoCertificate,
    BadCertificate,
    RefusedByClient,
    Malformed,
}

/// What comes before a client's first bytes.
pub(crate) struct Entrance {
    acceptor: Acceptor,
    tls: Termination,
    protocols: Vec<Vec<u8>>,
    is_for_http: bool,
    outcomes: Counters<Outcome>,
}

impl Entrance {
    /// `None` if nothing does. The one `before` stays if it is the same, with its sessions.
    pub(crate) fn for_http(
        runtime: &Runtime,
        name: &str,
        config: &http::Listener,
        before: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, StartError> {
        let protocols = &[HTTP2, HTTP1, b"http/1.0"][usize::from(!config.http2)..];
        let new = |tls| Self::new(runtime, HTTP, name, tls, protocols, before);
        config.entrance.tls.as_ref().map(new).transpose()
    }

    pub(crate) fn for_tcp(
        runtime: &Runtime,
        name: &str,
        config: &tcp::Listener,
        before: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, StartError> {
        let new = |tls: &Termination| {
            let protocols: Vec<_> = tls.alpn.iter().map(String::as_bytes).collect();
            Self::new(runtime, TCP, name, tls, &protocols, before)
        };
        config.entrance.tls.as_ref().map(new).transpose()
    }

    fn new(
        runtime: &Runtime,
        protocol: &'static str,
        name: &str,
        tls: &Termination,
        protocols: &[&[u8]],
        before: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, StartError> {
        if let Some(same) = before.filter(|it| it.tls == *tls && it.protocols == protocols) {
            return Ok(Arc::clone(same));
        }
        let acceptor = Acceptor::terminating(tls, protocols);
        let labels = vec![("protocol", protocol.to_owned()), ("listener", name.to_owned())];
        Ok(Arc::new(Self {
            acceptor: acceptor.map_err(setup_error(protocol, "listener", name))?,
            tls: tls.clone(),
            protocols: protocols.iter().map(|name| name.to_vec()).collect(),
            is_for_http: protocol == HTTP,
            outcomes: runtime.metrics().counters(HANDSHAKES, &labels, "outcome"),
        }))
    }

    /// Whether the two demand the same of clients, whatever certificates they show them.
    pub(crate) fn admit_alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        let [one, other] = [one, other].map(|entrance| {
            let tls = &entrance?.tls;
            let clients = (&tls.ca, &tls.crl, tls.client_certificate, tls.strict_sni);
            Some((clients, &tls.ports, tls.min_version, &tls.algorithms))
        });
        one == other
    }

    /// Tells whether the client got through. What it has sent beyond is left in `input`.
    pub(crate) async fn enter(&self, client: &mut Client, input: &mut Buffer) -> bool {
        if self.spares(client) {
            return true;
        }
        let (outcome, cause) = match self.shake_hands(client, input).await {
            // That is how a plain health check looks.
            Ok(None) => return false,
            Ok(Some(outcome)) => {
                self.outcomes.count(outcome);
                return true;
            }
            Err(failure) => failure,
        };
        self.outcomes.count(outcome);
        client.log_failure("a client's TLS handshake failed", &cause);
        if !matches!(outcome, Outcome::Closed | Outcome::TimedOut) {
            Box::pin(self.dismiss(client, mem::take(input))).await;
        }
        false
    }

    /// Whether the client has come to one of the listener's plain addresses.
    fn spares(&self, client: &Client) -> bool {
        let ports = &self.tls.ports;
        !ports.is_empty()
            && !client.stream.local_address().is_some_and(|own| ports.contains(&own.port()))
    }

    /// `None` if the client has left without a word.
    async fn shake_hands(
        &self,
        client: &mut Client,
        input: &mut Buffer,
    ) -> Result<Option<Outcome>, (Outcome, String)> {
        let since = Instant::now();
        let timed_out = || (Outcome::TimedOut, "it took longer than handshake_timeout".to_owned());
        client.deadline.set_after(since, self.tls.handshake_timeout);
        let has_spoken = poll_fn(|context| match client.stream.poll_read(context, input) {
            Poll::Ready(read) => Poll::Ready(Ok(matches!(read, Ok(1..)))),
            Poll::Pending if self.is_for_http && client.poll_shed(since).is_ready() => {
                Poll::Ready(Ok(false))
            }
            Poll::Pending => client.deadline.poll(context).map(|()| Err(timed_out())),
        });
        if !has_spoken.await? {
            return Ok(None);
        } else if input.first() != Some(&HANDSHAKE_RECORD) {
            return Err((Outcome::NotTls, "the client does not speak TLS".to_owned()));
        }
        // Only now, since a task in the background hears too late that it is to be shed.
        let _behind_running_clients = enter_background().await;
        let handshake = self.acceptor.accept(&mut client.stream, mem::take(input));
        match client.deadline.bound(handshake).await.map_err(|_| timed_out())? {
            Ok(()) if client.stream.is_resumed() => Ok(Some(Outcome::Resumed)),
            Ok(()) => Ok(Some(Outcome::Full)),
            Err(error) => Err((Fault::of(&error).into(), error.to_string())),
        }
    }

    /// Closes so that an alert, or the answer to plain HTTP, is not lost to a reset.
    async fn dismiss(&self, client: &mut Client, plain_input: Buffer) {
        let Client { stream, deadline, .. } = client;
        deadline.set_after(Instant::now(), LINGER);
        if self.is_for_http && plain_input.first().is_some_and(u8::is_ascii_uppercase) {
            let answer = answer_to_plain_http(plain_input.starts_with(b"HEAD "));
            let _ = deadline.bound(stream.write_all(answer.as_bytes())).await;
        }
        drop(plain_input);
        stream.linger(deadline).await;
    }
}

fn answer_to_plain_http(is_head: bool) -> String {
    const BODY: &str = "400 Bad Request\nPlain HTTP was sent to a port that takes only HTTPS.\n";
    // HttpDate panics on a time before the epoch.
    let date = HttpDate::from(SystemTime::now().max(SystemTime::UNIX_EPOCH));
    format!(
        "HTTP/1.1 400 Bad Request\r\nDate: {date}\r\nContent-Type: text/plain\r\n\
         Cache-Control: no-store\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
        BODY.len(),
        if is_head { "" } else { BODY },
    )
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Closed => Self::Closed,
            Fault::Incompatible => Self::Incompatible,
            Fault::UnknownName => Self::UnknownName,
            Fault::NoCertificate => Self::NoCertificate,
            Fault::BadCertificate => Self::BadCertificate,
            Fault::RefusedByPeer => Self::RefusedByClient,
            Fault::Malformed => Self::Malformed,
        }
    }
}
