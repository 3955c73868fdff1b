//! The new process's side of an upgrade.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process;

use anyhow::{Context, Error, Result};
use rustix::net::AddressFamily;
use serde_json::Value;
use stillwell_runtime::net::Listener;
use stillwell_runtime::succession::{Link, Predecessor, Predecessors};
use stillwell_runtime::{Purpose, Runtime};
use tokio::time::timeout;

use super::handover::{Estate, Offer, Offered, Progress, VARIABLE};
use super::takeover;
use super::upgrade::PATIENCE;

/// The id of the process whose upgrade has started this one.
pub(crate) fn upgraded_process() -> Option<u32> {
    // What a failover command starts inherits the variable, but not the link.
    let has_link = rustix::net::sockopt::socket_domain(io::stdin()) == Ok(AddressFamily::UNIX);
    env::var(VARIABLE).ok()?.parse().ok().filter(|_| has_link)
}

/// What the old process offers this one.
pub(super) struct Legacy {
    process: u32,
    link: Link,
    offered: Vec<Offered>,
    sockets: Vec<Listener>,
}

impl Legacy {
    /// `None` unless this process was started by an upgrade, or one of `replaced` yields to it.
    pub(super) async fn receive(replaced: &[u32]) -> Result<Option<Self>> {
        if let Some(process) = upgraded_process() {
            let link = Link::new(io::stdin().as_fd().try_clone_to_owned()?)?;
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            return Self::offered(process, link).await.map(Some);
        }
        for &process in replaced {
            let Some(link) = takeover::ring(process) else { continue };
            // One that has begun to drain hangs up.
            let offered = timeout(PATIENCE, Self::offered(process, link)).await;
            if let Ok(legacy) =
                offered.with_context(|| format!("process {process} does not answer"))?
            {
                return Ok(Some(legacy));
            }
        }
        Ok(None)
    }

    async fn offered(process: u32, mut link: Link) -> Result<Self> {
        let (Offer { sockets: offered }, mut sockets) = (link.receive().await?, Vec::new());
        for _ in &offered {
            sockets.push(Listener::adopt(link.receive_descriptor().await?)?);
        }
        Ok(Self { process, link, offered, sockets })
    }

    pub(super) fn purposes(&self) -> Vec<Purpose> {
        self.offered.iter().map(|offered| offered.purpose.clone()).collect()
    }

    pub(super) fn bequeath_sockets(&mut self, runtime: &Runtime) {
        for (offered, socket) in self.offered.iter().zip(self.sockets.drain(..)) {
            runtime.inherit(socket, Some(offered.purpose.clone()));
        }
    }

    /// Call when nothing is left that can fail. It gives the verdicts on the servers' health too.
    pub(super) async fn accept(
        &mut self,
        runtime: &Runtime,
    ) -> Result<(Predecessors, BTreeMap<String, Value>)> {
        self.link.send(&Progress::Prepared).await?;
        let Estate { overrides, verdicts, predecessors } = self.link.receive().await?;
        runtime.operations().import_overrides(overrides)?;
        let mut all = Vec::new();
        for process in predecessors {
            all.push(Predecessor::new(process, Link::new(self.link.receive_descriptor().await?)?));
        }
        let link = Link::new(self.link.as_fd().try_clone_to_owned()?)?;
        all.push(Predecessor::new(self.process, link));
        for (offered, (_, socket)) in self.offered.iter().zip(runtime.sockets()) {
            socket.own_file(offered.owns_file);
        }
        Ok((Predecessors::new(runtime, all), verdicts))
    }

    /// Tells the old process whether this one serves.
    pub(super) async fn conclude(mut self, failure: Option<&Error>) {
        let progress = match failure {
            None => Progress::Serving {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                pid: process::id(),
            },
            Some(error) => Progress::Failed { error: format!("{error:#}") },
        };
        let _ = self.link.send(&progress).await;
    }
}
