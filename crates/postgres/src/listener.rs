//! What the clients of one listener share, and the task that each of them is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stillwell_config::postgres as config;
use stillwell_runtime::net::{Buffer, recycled};
use stillwell_runtime::{Client, Counter, Counters, Metric, Runtime, Service, StartError};

use crate::console::Console;
use crate::failure::{Failure, Reason, Severity};
use crate::login::{self, Users};
use crate::server::{Rules, Servers};
use crate::{cancel, session, tls};

/// How long a client has to take its last error and close.
const LINGER: Duration = Duration::from_secs(5);
/// How long a busy client takes to send its next request.
const NEXT_REQUEST: Duration = Duration::from_millis(100);

const TRANSACTIONS: Metric = Metric::new(
    "stillwell_postgres_transactions_total",
    "Times that a server told a client it was ready, outside a transaction",
);
const LOGINS: Metric =
    Metric::new("stillwell_postgres_logins_total", "Client logins, by how they ended");
const ERRORS: Metric = Metric::new(
    "stillwell_postgres_errors_total",
    "Errors given to clients, other than those of their SQL",
);
const CANCELS: Metric =
    Metric::new("stillwell_postgres_cancels_total", "Cancel requests, by what they found");
const PINS: Metric = Metric::new(
    "stillwell_postgres_pins_total",
    "Times that session state kept a connection with its client",
);
const REPEATS: Metric = Metric::new(
    "stillwell_postgres_repeats_total",
    "Repeated unnamed statements that were prepared, served from a prepared one, or sent again",
);

/// Aligned to keep it off the cache line of its reference count, which every new client changes.
#[repr(align(128))]
pub(crate) struct Listener {
    pub(crate) name: String,
    pub(crate) config: config::Listener,
    pub(crate) tls: Option<Arc<tls::Entrance>>,
    pub(crate) users: Arc<Users>,
    /// For a database that names no backend of its own.
    pub(crate) servers: Option<Arc<Servers>>,
    /// Whether it refuses any message for its kind or size.
    pub(crate) screens_requests: bool,
    pub(crate) rules: Arc<Rules>,
    pub(crate) console: Arc<Console>,
    pub(crate) transactions: Counter,
    pub(crate) logins: Counters<login::Outcome>,
    pub(crate) errors: Counters<Reason>,
    pub(crate) cancels: Counters<cancel::Outcome>,
    pub(crate) pins: Counters<session::PinCause>,
    pub(crate) repeats: Counters<session::Repeat>,
}

impl Listener {
    /// It keeps what has not changed of `old`, whose passwords have been stretched already.
    pub(crate) fn new(
        runtime: &Runtime,
        name: &str,
        config: &config::Listener,
        servers: Option<Arc<Servers>>,
        rules: Arc<Rules>,
        console: Arc<Console>,
        old: Option<&Self>,
    ) -> Result<Self, StartError> {
        let tls = match old.filter(|old| old.config.tls == config.tls) {
            Some(old) => old.tls.clone(),
            None => tls::Entrance::new(config)
                .map_err(tls::setup_error("listener", name))?
                .map(Arc::new),
        };
        let has_same_users = |old: &&Self| {
            old.config.users == config.users && old.config.salt_key == config.salt_key
        };
        let users = old.filter(has_same_users).map(|old| Arc::clone(&old.users));
        let (metrics, labels) = (runtime.metrics(), vec![("listener", name.to_owned())]);
        Ok(Self {
            name: name.to_owned(),
            config: config.clone(),
            tls,
            users: users.unwrap_or_else(|| Arc::new(Users::new(config))),
            servers,
            screens_requests: !config.simple_queries || config.max_message_size.is_some(),
            rules,
            console,
            transactions: metrics.counter(TRANSACTIONS, &labels),
            logins: metrics.counters(LOGINS, &labels, "outcome"),
            errors: metrics.counters(ERRORS, &labels, "reason"),
            cancels: metrics.counters(CANCELS, &labels, "outcome"),
            pins: metrics.counters(PINS, &labels, "cause"),
            repeats: metrics.counters(REPEATS, &labels, "outcome"),
        })
    }

    /// Counts and logs an error, and appends it to `out`.
    pub(crate) fn report(
        &self,
        client: &Client,
        failure: &Failure,
        severity: Severity,
        out: &mut Buffer,
    ) {
        self.note(client, failure);
        failure.write(severity, out);
    }

    /// Counts and logs an error that the client has been given.
    pub(crate) fn note(&self, client: &Client, failure: &Failure) {
        self.errors.count(failure.reason());
        let (listener, peer, error) = (&self.name, client.peer(), failure.message());
        let reason: &str = failure.reason().into();
        tracing::info!(%listener, %peer, %reason, ?error, "gave a client an error");
    }

    /// Ends a client's connection with an error.
    pub(crate) async fn dismiss(&self, client: &mut Client, failure: Failure) {
        let mut last_words = Buffer::new();
        self.report(client, &failure, Severity::Fatal, &mut last_words);
        if failure.reason() == Reason::Draining {
            wait_for_request(client).await;
        }
        part(client, last_words).await;
    }
}

/// For a client that is sent away after a reply. libpq takes an error that comes right behind that
/// for a notice, and the application would learn only that its connection is lost.
pub(crate) async fn wait_for_request(client: &mut Client) {
    let Client { stream, deadline, .. } = client;
    deadline.set_after(Instant::now(), NEXT_REQUEST);
    let _ = deadline.bound(stream.read(&mut Buffer::new())).await;
}

/// Ends a client's connection so that `last_words` reach it.
pub(crate) async fn part(client: &mut Client, last_words: Buffer) {
    let Client { stream, deadline, .. } = client;
    deadline.set_after(Instant::now(), LINGER);
    if let Ok(Ok(())) = deadline.bound(stream.write_all(&last_words)).await {
        drop(last_words);
        stream.linger(deadline).await;
    }
}

impl Service for Listener {
    const KILL_GRACE: Duration = crate::visit::KILL_GRACE;

    #[expect(clippy::manual_async_fn, reason = "an async fn would hold `client` twice")]
    fn serve(self: Arc<Self>, mut client: Client) -> impl Future<Output = ()> + 'static {
        async move {
            let Some((pool, mut session, seat)) = recycled(login::run(&self, &mut client)).await
            else {
                return;
            };
            let mut footing = session::Footing { listener: self, pool, seat };
            session::run(&mut footing, &mut client, &mut session).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_of_an_idle_client_is_small() {
        fn size_of_task<F>(_: fn(Arc<Listener>, Client) -> F) -> usize {
            size_of::<F>()
        }
        let size = size_of_task(Listener::serve);
        assert!(size <= 408, "{size}");
    }
}
