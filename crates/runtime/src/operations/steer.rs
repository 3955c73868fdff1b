//! The commands about servers, and about whether a database takes clients.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use stillwell_config::Server;

use super::words::{counted, listed, roughly};
use super::{Change, Operations, Refusal, ServerRow, Target};
use crate::backend::Pooled;
use crate::runtime::lock;

impl Operations {
    /// The drain stays, whether or not the wait is seen to its end.
    pub(super) async fn drain(
        &self,
        target: &Target,
        wait: Option<Duration>,
        by: &str,
    ) -> Result<String, Refusal> {
        let servers = self.set_on_servers(Change::Drained, target, by).await?;
        let (names, caution) = (listed(&servers), self.caution(&servers));
        let Some(timeout) = wait else { return Ok(format!("draining {names}{caution}")) };
        tracing::info!(by, "draining {names}");
        let is_empty = || self.rows_of(&servers).iter().all(|row| row.in_flight == 0);
        if self.wait(timeout, &servers, is_empty).await? {
            return Ok(format!("drained {names}{caution}"));
        }
        let holders = self.name_holders(&servers, |_| true).await;
        let time = roughly(timeout);
        Err(Refusal::TimedOut(format!("still draining {names} after {time}: in use by {holders}")))
    }

    pub(super) async fn disable(&self, target: &Target, by: &str) -> Result<String, Refusal> {
        if is_database(target)? {
            let target = self.resolve(target)?;
            self.change(|overrides| _ = overrides.set(Change::Disabled, &target, by)).await?;
            return Ok(format!("disabled {target}"));
        }
        let servers = self.set_on_servers(Change::Disabled, target, by).await?;
        Ok(format!("disabled {}{}", listed(&servers), self.caution(&servers)))
    }

    /// Leaves an override only where the configuration itself keeps a server out.
    pub(super) async fn enable(&self, target: &Target, by: &str) -> Result<String, Refusal> {
        let (is_database, resolved) = (is_database(target)?, self.resolve_to_undo(target)?);
        let others = self
            .change(|overrides| {
                overrides.remove(&resolved, |it| matches!(it, Change::Drained | Change::Disabled));
                listed(overrides.targets(Change::Disabled).filter(|it| {
                    is_database && it.server.is_none() && it.overlaps(resolved.place())
                }))
            })
            .await?;
        if !others.is_empty() {
            return Err(Refusal::Invalid(format!("enable what was disabled: {others}")));
        }
        let rows = self.rows_of(std::slice::from_ref(&resolved));
        for row in rows.iter().filter(|row| row.is_held_out()) {
            let server = Target::from(row.place());
            self.change(|overrides| _ = overrides.set(Change::Enabled, &server, by)).await?;
        }
        for backend in self.configured_backends().iter() {
            let is_own = |row: &&ServerRow| {
                (row.protocol, &*row.backend) == (backend.protocol(), backend.name())
            };
            if let Some(overseer) = backend.overseer().filter(|_| !is_database) {
                rows.iter().filter(is_own).for_each(|row| overseer.attach(&row.server));
            }
        }
        Ok(format!("enabled {resolved}"))
    }

    pub(super) async fn weigh(
        &self,
        target: &Target,
        weight: u32,
        by: &str,
    ) -> Result<String, Refusal> {
        if weight > Server::MAX_WEIGHT {
            return Err(Refusal::Invalid(format!("a weight is from 0 to {}", Server::MAX_WEIGHT)));
        }
        let servers = self.set_on_servers(Change::Weight { weight }, target, by).await?;
        Ok(format!("set the weight of {} to {weight}{}", listed(&servers), self.caution(&servers)))
    }

    /// Sends an HTTP or TCP server's traffic to `address`, until a reload changes its backend, its
    /// name gives other addresses, or the process ends.
    pub async fn move_server(
        &self,
        target: &Target,
        address: SocketAddr,
        by: &str,
    ) -> Result<(), Refusal> {
        self.change(|_| ()).await?;
        for server in self.resolve_servers(target)? {
            let is_home = |it: &&Arc<dyn Pooled>| {
                server.overlaps([Some(it.protocol()), Some(it.name()), None, None, None])
            };
            let overseer =
                self.configured_backends().iter().find(is_home).and_then(|it| it.overseer());
            let mut both = overseer.iter().zip(&server.server);
            if !both.any(|(overseer, label)| overseer.move_server(label, &address.into())) {
                return Err(Refusal::Invalid(format!("{server} cannot be given another address")));
            }
            tracing::info!(by, "moved {server} to {address}");
        }
        Ok(())
    }

    pub(super) async fn reset(&self, target: &Target) -> Result<String, Refusal> {
        let target = self.resolve_to_undo(target)?;
        let dropped = self.change(|overrides| overrides.remove(&target, |_| true)).await?;
        Ok(format!("dropped {} of {target}", counted(dropped, "override")))
    }

    /// An override can be undone by the names that it has, also when those name nothing any more.
    pub(super) fn resolve_to_undo(&self, target: &Target) -> Result<Target, Refusal> {
        let covered = |target: &Target| {
            lock(&self.0.overrides).0.iter().filter(|it| target.covers(it.target.place())).count()
        };
        match self.resolve(target) {
            Ok(resolved) if covered(&resolved) >= covered(target) => Ok(resolved),
            Err(refusal) if covered(target) == 0 => Err(refusal),
            _ => Ok(target.clone()),
        }
    }

    async fn set_on_servers(
        &self,
        change: Change,
        target: &Target,
        by: &str,
    ) -> Result<Vec<Target>, Refusal> {
        let servers = self.resolve_servers(target)?;
        self.change(|overrides| servers.iter().for_each(|it| _ = overrides.set(change, it, by)))
            .await?;
        Ok(servers)
    }

    fn rows_of(&self, servers: &[Target]) -> Vec<ServerRow> {
        let mut rows = self.servers();
        rows.retain(|row| servers.iter().any(|it| it.covers(row.place())));
        rows
    }

    /// Ends a sentence with the backends that `servers` were the last of.
    fn caution(&self, servers: &[Target]) -> String {
        let backends = servers.iter().map(|it| Target { server: None, ..it.clone() });
        let is_bare = |backend: &Target| {
            self.rows_of(std::slice::from_ref(backend)).iter().all(|it| it.hindrance().is_some())
        };
        match listed(backends.filter(is_bare)) {
            none if none.is_empty() => none,
            bare => format!("; no server is left for {bare}"),
        }
    }
}

fn is_database(target: &Target) -> Result<bool, Refusal> {
    match (&target.server, &target.database, &target.user) {
        (Some(_), None, None) => Ok(false),
        (None, Some(_), None) => Ok(true),
        _ => Err(Refusal::Invalid("this takes either a server or a database, and no user".into())),
    }
}
