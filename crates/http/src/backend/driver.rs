//! Opening and watching server connections, as the runtime needs to know it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use stillwell_config::http::{self, Protocol};
use stillwell_runtime::balanced::{Lane, Lanes, Refit};
use stillwell_runtime::net::Stream;
use stillwell_runtime::pool::Fault;
use stillwell_runtime::{Driver, Greeted, Multiplexed, StartError};

use super::overrun::Overrun;
use crate::http2;
use crate::idle_limit::IdleLimit;
use crate::transport::{Approach, Introduction};

/// The lane of most requests.
pub(super) const ANY_VERSION: usize = 0;
/// It stays unused while the other speaks nothing else either.
pub(super) const HTTP1_ONLY: usize = 1;

pub(crate) struct Servers;

/// How one server is spoken to on one lane.
#[derive(PartialEq)]
struct Dialect {
    protocol: Protocol,
    approach: Arc<Approach>,
    /// It is 1 where HTTP/2 is ruled out.
    max_streams: u32,
}

/// One lane of one member.
pub(crate) struct Destination {
    dialect: ArcSwap<Dialect>,
    pub(crate) idle_limit: Arc<IdleLimit>,
    overrun: Overrun,
    last_lost: AtomicU64,
}

impl Destination {
    /// Notes the loss of a connection, and tells whether that is news: each of its streams sees it.
    pub(crate) fn note_loss(&self, connection: u64) -> bool {
        self.last_lost.swap(connection, Ordering::Relaxed) != connection
    }
}

impl Refit for Destination {
    fn refit(&self, newer: Self) -> bool {
        self.dialect.refit(newer.dialect)
    }
}

pub(crate) enum Link {
    Http1(Stream),
    Http2(Box<http2::Handle>),
}

pub(crate) struct History {
    /// Requests.
    pub(super) served: u32,
    /// No other client may have it: a PROXY header names this one, or the server may yet answer
    /// what this one has sent as a body.
    pub(crate) is_personal: bool,
    pub(crate) overrun: Overrun,
    pub(crate) introduction: Option<Introduction>,
    idle_limit: Arc<IdleLimit>,
}

pub(super) fn lanes(name: &str, config: &http::Backend) -> Result<Lanes<Servers>, StartError> {
    let dialects = |protocol| -> Result<Vec<_>, StartError> {
        let max_streams = if protocol == Protocol::Http1 { 1 } else { config.max_streams };
        let dialect = |it| Arc::new(Dialect { protocol, approach: Arc::new(it), max_streams });
        Ok(Approach::for_http(name, config, protocol)?.into_iter().map(dialect).collect())
    };
    let usual = dialects(protocol(config))?;
    let http1 = if may_multiplex(config) { dialects(Protocol::Http1)? } else { usual.clone() };
    let warm = config.min_connections_per_server;
    Ok(Box::new(move |server| {
        let idle_limit = Arc::new(IdleLimit::new(Instant::now()));
        let lane = |dialect: &Arc<Dialect>, warm| Lane {
            identity: Destination {
                dialect: Arc::clone(dialect).into(),
                idle_limit: Arc::clone(&idle_limit),
                overrun: Overrun::default(),
                last_lost: AtomicU64::new(0),
            },
            warm,
            capacity: if dialect.protocol == Protocol::Http2 { dialect.max_streams } else { 1 },
        };
        vec![lane(&usual[server], warm), lane(&http1[server], 0)]
    }))
}

pub(super) fn may_multiplex(config: &http::Backend) -> bool {
    protocol(config) != Protocol::Http1
}

/// That of most requests. It is `Auto` only if the server gets to choose.
fn protocol(config: &http::Backend) -> Protocol {
    let negotiates = config.approach.tls.is_some() && config.approach.send_proxy.is_none();
    match config.protocol {
        Protocol::Auto if !negotiates => Protocol::Http1,
        protocol => protocol,
    }
}

impl stillwell_runtime::Link for Link {
    #[inline]
    fn socket(&mut self) -> Option<&mut Stream> {
        match self {
            Self::Http1(socket) => Some(socket),
            Self::Http2(_) => None,
        }
    }
}

impl Driver for Servers {
    type Identity = Destination;
    type Link = Link;
    type State = History;
    type Refusal = io::Error;

    async fn greet(
        &self,
        _slot: usize,
        destination: &Destination,
        mut stream: Stream,
    ) -> io::Result<Greeted<Self>> {
        let Dialect { protocol, approach, max_streams } = &*destination.dialect.load_full();
        let introduction = approach.greet(&mut stream).await?;
        let (idle_limit, overrun) =
            (Arc::clone(&destination.idle_limit), destination.overrun.clone());
        let history = move |introduction: Option<Introduction>| History {
            served: 0,
            is_personal: introduction.is_some(),
            overrun: overrun.clone(),
            introduction,
            idle_limit: Arc::clone(&idle_limit),
        };
        if *protocol != Protocol::Http2 && stream.application_protocol() != Some(b"h2") {
            return Ok(Greeted::Exclusive(Link::Http1(stream), history(introduction)));
        }
        let http2::Connected { handle, capacity, engine } =
            Box::pin(http2::connect(stream, *max_streams)).await?;
        let new_handle = Box::new(move || (Link::Http2(Box::new(handle.clone())), history(None)));
        Ok(Greeted::Multiplexed(Multiplexed { capacity, new_handle, engine }))
    }

    fn fault(_: &io::Error) -> Fault {
        Fault::Unreachable
    }

    fn tolerates(&self, history: &mut History, bytes: &[u8]) -> bool {
        // That is how some servers take leave of an idle connection.
        if !bytes.get("HTTP/1.1".len()..).is_some_and(|rest| rest.starts_with(b" 408")) {
            history.overrun.note_stray_bytes();
        }
        false
    }

    /// Servers wait for a first request under another timeout than for the next, so only the latter teaches.
    fn ended_while_idle(&self, _slot: usize, history: &History, idle_for: Duration) {
        if history.served > 0 {
            history.idle_limit.closed_after(idle_for, Instant::now());
        }
    }

    fn renew(&self, destination: &Destination) {
        destination.idle_limit.forget();
        destination.overrun.forget();
    }
}
