//! Getting a new connection to one of a TCP backend's servers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use arc_swap::ArcSwap;
use stillwell_config::tcp;
use stillwell_runtime::balanced::{
    Balanced, Journey, Lane, Outcome, Retry, Terms, Unserved, Usage,
};
use stillwell_runtime::health::Supervisor;
use stillwell_runtime::net::{Deadline, Stream};
use stillwell_runtime::pool::{Accept, CloseReason, Fault, Want};
use stillwell_runtime::{Client, Driver, Greeted, Metric, Origin, Runtime, StartError};

use super::PROTOCOL;
use crate::check::Checker;
use crate::register::{Lasting, Register};
use crate::source_memory::SourceMemory;
use crate::transport::{Approach, Introduction};

const RETRIES: Metric =
    Metric::new("stillwell_tcp_retries_total", "Further attempts to get a client to a server");

pub(super) type Lease<'a> = stillwell_runtime::Lease<'a, Servers>;

pub(super) type Backends = Register<Backend>;

pub(super) struct Backend {
    pub(super) members: Balanced<Servers>,
    pub(super) sources: SourceMemory,
    /// A client that had waited has been answered, so its protocol is not one of silent servers.
    pub(super) has_answered: AtomicBool,
    supervisor: Supervisor<Checker>,
}

impl Lasting for Backend {
    type Config = tcp::Backend;

    fn new(runtime: &Runtime, name: &str, config: &tcp::Backend) -> Self {
        let members = Balanced::new(runtime, terms(name, config), Servers);
        let supervisor = Supervisor::new(runtime, members.roster());
        Self { members, sources: SourceMemory::default(), has_answered: false.into(), supervisor }
    }

    fn apply(
        &self,
        runtime: &Runtime,
        name: &str,
        config: &tcp::Backend,
    ) -> Result<(), StartError> {
        let approaches: Vec<_> =
            Approach::for_tcp(name, config)?.into_iter().map(Arc::new).collect();
        let lanes = Box::new(move |server: usize| {
            let identity = ArcSwap::new(Arc::clone(&approaches[server]));
            vec![Lane { identity, warm: 0, capacity: 1 }]
        });
        let probes = Checker::for_tcp(name, config)?;
        self.sources.follow(config.balancing.sticky_source);
        self.supervisor.apply(runtime, &self.members, terms(name, config), lanes, probes)
    }

    fn withdraw(&self) {
        self.supervisor.withdraw(&self.members);
    }
}

fn terms<'a>(name: &'a str, config: &'a tcp::Backend) -> Terms<'a> {
    let tcp::Backend { pooling, balancing, health, .. } = config;
    let (protocol, usage) = (PROTOCOL, Usage::Connection);
    Terms { protocol, name, pooling, balancing, health, usage, retries: RETRIES }
}

impl Backend {
    /// Whether its choice of a server depends on where a client comes from.
    pub(super) fn needs_origin(&self) -> bool {
        self.members.is_hashing() || self.sources.is_on()
    }

    /// The connection is for [`Self::introduce`]. Dropping the future leaves the queue.
    pub(super) fn checkout(
        &self,
        journey: &mut Journey,
        deadline: &mut Deadline,
    ) -> impl Future<Output = Result<Lease<'_>, Unserved>> {
        let want = |_: &ArcSwap<Approach>| Want { accept: Accept::Fresh, ..Want::ANY };
        self.members.checkout(journey, 0, want, deadline)
    }

    /// Makes a connection ready for the bytes of `client`. `None` if another is to be tried.
    pub(super) async fn introduce<'a>(
        &self,
        mut lease: Lease<'a>,
        journey: &mut Journey,
        client: &mut Client,
    ) -> Result<Option<Lease<'a>>, Unserved> {
        let (members, slot) = (&self.members, lease.key().server());
        if let Some(introduction) = lease.state.take() {
            let (Origin { source, destination, .. }, deadline) =
                (client.origin(), &mut client.deadline);
            deadline.set_after(Instant::now(), members.connect_timeout());
            if introduction.make(&mut lease.stream, source, destination, deadline).await.is_err() {
                lease.close(CloseReason::ServerLost);
                members.roster().report(slot, || Some(Outcome::Failed));
                let is_granted = members.retry(journey, slot, Retry::Unreachable);
                return is_granted.then_some(None).ok_or(Unserved::Unreachable);
            }
        }
        members.roster().report(slot, || Some(Outcome::Connected));
        Ok(Some(lease))
    }
}

pub(super) struct Servers;

impl Driver for Servers {
    type Identity = ArcSwap<Approach>;
    type Link = Stream;
    type State = Option<Introduction>;
    type Refusal = io::Error;

    const IS_READ_WHILE_IDLE: bool = false;

    async fn greet(
        &self,
        _slot: usize,
        approach: &ArcSwap<Approach>,
        mut stream: Stream,
    ) -> io::Result<Greeted<Self>> {
        let introduction = approach.load_full().greet(&mut stream).await?;
        Ok(Greeted::Exclusive(stream, introduction))
    }

    fn fault(_: &io::Error) -> Fault {
        Fault::Unreachable
    }
}
