//! The new process's side of an upgrade.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process;

use anyhow::{Error, Result};
use serde_json::Value;
use stillwell_runtime::net::Listener;
use stillwell_runtime::succession::{Link, Predecessor, Predecessors};
use stillwell_runtime::{Purpose, Runtime};

use super::handover::{Estate, Offer, Offered, Progress, VARIABLE};

/// What the process that has started this one offers it.
pub(super) struct Legacy {
    process: u32,
    link: Link,
    offered: Vec<Offered>,
    sockets: Vec<Listener>,
}

impl Legacy {
    /// `None` unless this process was started by an upgrade.
    pub(super) async fn receive() -> Result<Option<Self>> {
        let process = env::var(VARIABLE).ok().and_then(|id| id.parse().ok());
        let Some(process) = process else { return Ok(None) };
        // What a failover command starts inherits the variable, but not the link.
        let link = io::stdin().as_fd().try_clone_to_owned().and_then(Link::new);
        let Ok(mut link) = link else { return Ok(None) };
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let (Offer { sockets: offered }, mut sockets) = (link.receive().await?, Vec::new());
        for _ in &offered {
            sockets.push(Listener::adopt(link.receive_descriptor().await?)?);
        }
        Ok(Some(Self { process, link, offered, sockets }))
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
