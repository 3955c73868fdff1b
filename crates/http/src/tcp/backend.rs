//! Getting a new connection to one of a TCP backend's servers.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use stillwell_config::balance::Method;
use stillwell_config::tcp;
use stillwell_runtime::balanced::{
    Balanced, Journey, Lane, Outcome, Retry, Terms, Unserved, Usage,
};
use stillwell_runtime::health::supervise;
use stillwell_runtime::net::{Deadline, Stream};
use stillwell_runtime::pool::{Accept, CloseReason, Fault, Want};
use stillwell_runtime::{Driver, Greeted, Metric, Origin, Runtime, StartError};

use super::PROTOCOL;
use crate::check::Checker;
use crate::transport::Approach;

const RETRIES: Metric =
    Metric::new("stillwell_tcp_retries_total", "Further attempts to get a client to a server");

pub(super) type Lease<'a> = stillwell_runtime::Lease<'a, Servers>;

/// By name. One that a reload has not changed stays the same `Arc`.
#[derive(Default)]
pub(super) struct Backends(BTreeMap<String, Arc<Backend>>);

impl Backends {
    pub(super) fn apply(
        &mut self,
        runtime: &Runtime,
        configs: &BTreeMap<String, tcp::Backend>,
    ) -> Result<(), StartError> {
        for (name, config) in configs {
            self.0.insert(name.clone(), Arc::new(Backend::start(runtime, name, config)?));
        }
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<Backend>> {
        self.0.get(name)
    }
}

pub(super) struct Backend {
    pub(super) members: Balanced<Servers>,
    /// Whether it looks at where a client comes from.
    pub(super) needs_origin: bool,
}

impl Backend {
    pub(super) fn start(
        runtime: &Runtime,
        name: &str,
        config: &tcp::Backend,
    ) -> Result<Self, StartError> {
        let tcp::Backend { pooling, balancing, health, .. } = config;
        let (protocol, usage) = (PROTOCOL, Usage::Connection);
        let terms = Terms { protocol, name, pooling, balancing, health, usage, retries: RETRIES };
        let approach = Approach::for_tcp(name, config)?;
        let needs_origin = approach.is_per_client() || balancing.method == Method::Hash;
        let lanes = |server| vec![Lane { identity: server, warm: 0, capacity: 1 }];
        let members = Balanced::start(runtime, terms, Servers(approach), lanes)?;
        supervise(runtime, members.roster(), terms, Checker::for_tcp(name, config)?)?;
        Ok(Self { members, needs_origin })
    }

    /// Dropping the future leaves the queue.
    pub(super) async fn connect(
        &self,
        journey: &mut Journey,
        origin: &Origin,
        deadline: &mut Deadline,
    ) -> Result<Lease<'_>, Unserved> {
        let (members, Servers(approach)) = (&self.members, self.members.driver());
        loop {
            let want = |_: &usize| Want { accept: Accept::Fresh, ..Want::ANY };
            let mut lease = members.checkout(journey, 0, want, deadline).await?;
            let (slot, server) = (lease.key().server(), *lease.key().identity());
            if approach.introduce(server, &mut lease.stream, origin, deadline).await.is_ok() {
                members.roster().report(slot, || Some(Outcome::Connected));
                return Ok(lease);
            }
            lease.close(CloseReason::ServerLost);
            members.roster().report(slot, || Some(Outcome::Failed));
            if !members.retry(journey, slot, Retry::Unreachable) {
                return Err(Unserved::Unreachable);
            }
        }
    }
}

pub(super) struct Servers(Approach);

impl Driver for Servers {
    /// The server's index in the configuration.
    type Identity = usize;
    type Link = Stream;
    type State = ();
    type Refusal = io::Error;

    const IS_READ_WHILE_IDLE: bool = false;

    async fn greet(
        &self,
        _slot: usize,
        server: &usize,
        mut stream: Stream,
    ) -> io::Result<Greeted<Self>> {
        self.0.greet(*server, &mut stream).await?;
        Ok(Greeted::Exclusive(stream, ()))
    }

    fn fault(_: &io::Error) -> Fault {
        Fault::Unreachable
    }
}
