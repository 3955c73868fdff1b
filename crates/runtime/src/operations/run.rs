//! Carrying out a command.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tracing::info;

use super::words::{counted, roughly};
use super::{ClientRow, Command, ConnectionRow, Operations, ProcessCommand, Refusal, Target};
use crate::listener::cards;

impl Operations {
    /// Carries out `command` for the operator `by`, and says in words what it did.
    ///
    /// Dropping the future undoes a pause that has not taken hold. Any other change stays.
    pub async fn run(&self, command: Command, by: &str) -> Result<String, Refusal> {
        let name: &str = (&command).into();
        let doubt = match &command {
            Command::Pause { target, .. }
            | Command::Disable { target }
            | Command::Reconnect { target, .. }
            | Command::KillAll { target } => self.doubt(target),
            _ => None,
        };
        let outcome = match &command {
            Command::Reload {} => return self.ask(ProcessCommand::Reload, name, by).await,
            Command::Upgrade {} => return self.ask(ProcessCommand::Upgrade, name, by).await,
            Command::Stop {} => return self.ask(ProcessCommand::Stop, name, by).await,
            Command::Pause { target, timeout } => self.pause(target, timeout.0, by).await,
            Command::Resume { target } => self.resume(target).await,
            Command::Reconnect { target, wait } => {
                self.reconnect(target, wait.map(|it| it.0), by).await
            }
            Command::Drain { target, wait } => self.drain(target, wait.map(|it| it.0), by).await,
            Command::Disable { target } => self.disable(target, by).await,
            Command::Enable { target } => self.enable(target, by).await,
            Command::Weight { target, weight } => self.weigh(target, *weight, by).await,
            Command::Reset { target } => self.reset(target).await,
            &Command::Kill { client } => match self.kill(move |row| row.id == client).await {
                0 => Err(Refusal::Invalid(format!("there is no client {client}"))),
                _ => Ok(format!("killed client {client}")),
            },
            Command::KillAll { target } => self.kill_all(target).await,
        };
        let outcome = outcome.map(|done| done + doubt.unwrap_or_default());
        match &outcome {
            Ok(done) => info!(command = name, by, "{done}"),
            Err(refusal) => info!(command = name, by, "{refusal}"),
        }
        outcome
    }

    /// The main thread logs what comes of it.
    pub(super) async fn ask(
        &self,
        command: ProcessCommand,
        name: &str,
        by: &str,
    ) -> Result<String, Refusal> {
        info!(command = name, by, "an operator asks");
        self.0.requests.ask(command).await
    }

    async fn reconnect(
        &self,
        target: &Target,
        wait: Option<Duration>,
        by: &str,
    ) -> Result<String, Refusal> {
        let target = self.resolve(target)?;
        let connections = self.connections().into_iter();
        let old: HashSet<_> =
            connections.filter(|row| target.covers(row.place())).map(|row| row.id).collect();
        for backend in self.0.shared.backends() {
            backend.reconnect(&|server, pool| {
                let (database, user) = (pool.database.as_deref(), pool.user.as_deref());
                let (protocol, name) = (Some(backend.protocol()), Some(backend.name()));
                target.covers([protocol, name, Some(server), database, user])
            });
        }
        let what = format!("{} of {target}", counted(old.len(), "connection"));
        let Some(timeout) = wait else { return Ok(format!("replacing {what}")) };
        info!(by, "replacing {what}");
        let is_old = |row: &ConnectionRow| old.contains(&row.id);
        let targets = &[target];
        if self.wait(timeout, targets, || !self.connections().iter().any(is_old)).await? {
            return Ok(format!("replaced {what}"));
        }
        let (time, holders) = (roughly(timeout), self.name_holders(targets, is_old).await);
        Err(Refusal::TimedOut(format!("still replacing {what} after {time}: held by {holders}")))
    }

    /// A client is a target's by its own backend, or by the connection that it holds. One that has
    /// neither, such as a console's, is none's.
    async fn kill_all(&self, target: &Target) -> Result<String, Refusal> {
        let (target, connections) = (self.resolve(target)?, self.connections());
        let held = connections.iter().filter(|row| target.covers(row.place())).map(|row| row.id);
        let meant = Arc::new((target.clone(), held.collect::<HashSet<_>>()));
        let is_meant = move |row: &ClientRow| {
            let (target, held) = &*meant;
            let [backend, database, user] =
                [&row.backend, &row.database, &row.user].map(Option::as_deref);
            backend.is_some() && target.covers([Some(row.protocol), backend, None, database, user])
                || row.connections().any(|id| held.contains(&id))
        };
        Ok(format!("killed {} of {target}", counted(self.kill(is_meant).await, "client")))
    }

    async fn kill(&self, is_meant: impl Fn(&ClientRow) -> bool + Clone + Send + 'static) -> usize {
        self.0.shared.workers.on_each(move || cards::kill(is_meant)).await.into_iter().sum()
    }
}
