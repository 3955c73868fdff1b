//! What the clients of one TCP listener share, and which backend each of them gets.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use stillwell_config::{Section, tcp};
use stillwell_runtime::net::Buffer;
use stillwell_runtime::net::tls::{Hello, HelloScan};
use stillwell_runtime::{Client, Counters, Metric, Origin, Rollout, Runtime, StartError};
use strum::{IntoStaticStr, VariantArray};

use super::backend::Backend;
use super::ending::Ending;
use super::{Backends, PROTOCOL};
use crate::report::{Reporter, Statistics};
use crate::rules::{Commons, TcpRules, Venue, Verdict};
use crate::transport::Entrance;
use crate::tunnel::Timeouts;

const CONNECTIONS: Metric =
    Metric::new("stillwell_tcp_connections_total", "Client connections, by how they ended");
const BYTES: Metric = Metric::new("stillwell_tcp_bytes_total", "Bytes relayed");

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Direction {
    ToServer,
    ToClient,
}

/// By name. One that a reload has not changed stays the same `Arc`.
#[derive(Default)]
pub(super) struct Listeners(BTreeMap<String, Arc<Listener>>);

impl Listeners {
    pub(super) fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section<tcp::Listener, tcp::Backend>,
        backends: &Backends,
        commons: &Arc<Commons>,
        statistics: Statistics<'_>,
    ) -> Result<(), StartError> {
        let mut by_name = BTreeMap::new();
        for (name, config) in &section.listener {
            let before = self.0.get(name);
            let same = before.filter(|it| Reporter::fits(it.reporter.as_deref(), statistics));
            let listener = match same.filter(|it| it.is_made_of(config, backends)) {
                Some(listener) => Arc::clone(listener),
                None => {
                    let before = before.map(Arc::as_ref);
                    let venue = Venue { listener: name.clone(), commons: Arc::clone(commons) };
                    Arc::new(Listener::new(
                        rollout.runtime(),
                        &venue,
                        config,
                        backends,
                        statistics,
                        before,
                    )?)
                }
            };
            by_name.insert(name.clone(), listener);
        }
        for (name, listener) in &by_name {
            rollout.listen(PROTOCOL, name, &listener.config.listening, Arc::clone(listener));
        }
        self.0 = by_name;
        Ok(())
    }
}

/// Aligned to keep it off the cache line of its reference count, which every new client changes.
#[repr(align(128))]
pub(super) struct Listener {
    pub(super) config: tcp::Listener,
    pub(super) timeouts: Timeouts,
    pub(super) bytes: Counters<Direction>,
    pub(super) endings: Counters<Ending>,
    pub(super) entrance: Option<Arc<Entrance>>,
    pub(super) connection_rules: Option<TcpRules>,
    pub(super) reporter: Option<Box<Reporter>>,
    rules: Option<TcpRules>,
    /// Rules look at TLS that is not ended here.
    reads_hello: bool,
    /// How many of a client's first bytes rules want to see.
    payload_size: usize,
    backend: Option<Arc<Backend>>,
    /// All that it names.
    backends: BTreeMap<String, Arc<Backend>>,
}

impl Listener {
    fn new(
        runtime: &Runtime,
        venue: &Venue,
        config: &tcp::Listener,
        backends: &Backends,
        statistics: Statistics<'_>,
        before: Option<&Self>,
    ) -> Result<Self, StartError> {
        let name = &venue.listener;
        let find = |backend: &str| {
            backends.get(backend).cloned().ok_or_else(|| StartError::UnknownBackend {
                protocol: PROTOCOL,
                part: "listener",
                name: name.to_owned(),
                backend: backend.to_owned(),
            })
        };
        let (entrance, rules) =
            (before.and_then(|it| it.entrance.as_ref()), before.and_then(|it| it.rules.as_ref()));
        let named = config
            .policy
            .backends()
            .chain(config.listening.backend.as_deref())
            .map(|name| Ok((name.to_owned(), find(name)?)));
        let idle = config.idle_timeout.unwrap_or(Duration::MAX);
        let labels = vec![("listener", name.to_owned())];
        let (guards, old_guards) =
            (&config.policy.connection_rules, before.and_then(|it| it.connection_rules.as_ref()));
        Ok(Self {
            config: config.clone(),
            reporter: Reporter::new(name, &config.reporting, false, statistics),
            timeouts: Timeouts { idle, half_closed: config.half_closed_timeout.unwrap_or(idle) },
            bytes: runtime.metrics().counters(BYTES, &labels, "direction"),
            endings: runtime.metrics().counters(CONNECTIONS, &labels, "ending"),
            entrance: Entrance::for_tcp(runtime, name, config, entrance)?,
            connection_rules: TcpRules::new(runtime, venue, guards, old_guards),
            rules: TcpRules::new(runtime, venue, &config.policy.rules, rules),
            reads_hello: config.reads_hello(),
            payload_size: config.policy.payload_size().unwrap_or_default(),
            backend: config.listening.backend.as_deref().map(find).transpose()?,
            backends: named.collect::<Result<_, StartError>>()?,
        })
    }

    fn is_made_of(&self, config: &tcp::Listener, backends: &Backends) -> bool {
        let is_present = |(name, own): (&String, &Arc<Backend>)| {
            backends.get(name).is_some_and(|present| Arc::ptr_eq(present, own))
        };
        self.config == *config && self.backends.iter().all(is_present)
    }

    /// Gives the server that a rule prefers too. What had to be read to choose is left in `input`.
    pub(super) async fn route(
        &self,
        client: &mut Client,
        input: &mut Buffer,
    ) -> Result<(&Backend, Option<&str>, Origin), Ending> {
        let default = self.backend.as_deref().ok_or(Ending::NoBackend);
        let Some(rules) = &self.rules else {
            let origin = if default?.needs_origin() { client.origin() } else { Origin::default() };
            return Ok((default?, None, origin));
        };
        let mut origin = client.origin();
        if (self.reads_hello || self.payload_size > 0)
            && let Hello::Tls(server_name) = self.read_start(client, input).await?
        {
            (origin.is_tls, origin.server_name) = (true, server_name);
        }
        let (backend, server) = match rules.judge(&origin, input, &client.card, Instant::now()) {
            Verdict::Backend(name, server) => {
                (&**self.backends.get(name).ok_or(Ending::NoBackend)?, server)
            }
            Verdict::Default => (default?, None),
            Verdict::Refuse => return Err(Ending::Denied),
        };
        Ok((backend, server, origin))
    }

    /// A client that stays silent may be waiting for its server to speak, so it too is routed.
    async fn read_start(&self, client: &mut Client, input: &mut Buffer) -> Result<Hello, Ending> {
        let (mut scan, mut hello) =
            (HelloScan::default(), (!self.reads_hello).then_some(Hello::Other));
        client.deadline.set_after(Instant::now(), self.config.hello_timeout);
        let reading = poll_fn(|context| {
            while hello.is_none() || input.len() < self.payload_size {
                match client.stream.poll_read(context, input) {
                    Poll::Pending => {
                        input.compact();
                        return client.deadline.poll(context).map(Ok);
                    }
                    Poll::Ready(Ok(1..)) => hello = hello.take().or_else(|| scan.scan(input)),
                    Poll::Ready(Ok(0)) if !input.is_empty() => break,
                    Poll::Ready(_) => return Poll::Ready(Err(Ending::Abandoned)),
                }
            }
            Poll::Ready(Ok(()))
        });
        reading.await?;
        Ok(hello.unwrap_or(Hello::Other))
    }
}
