//! Finding what a target names, or saying what there is instead.

use std::collections::BTreeSet;

use super::words::{legible, listed};
use super::{Operations, Refusal, ServerRow, Target};
use crate::runtime::lock;

const PARTS: [&str; 5] = ["protocol", "backend", "server", "database", "user"];

impl Operations {
    /// The databases that clients may ask for, each after its backend. `None` stands for any.
    pub fn declare_databases(
        &self,
        protocol: &'static str,
        databases: Vec<(String, Option<String>)>,
    ) {
        let target = |(backend, database)| Target {
            protocol: Some(protocol.to_owned()),
            backend: Some(backend),
            database,
            ..Target::default()
        };
        lock(&self.0.databases).insert(protocol, databases.into_iter().map(target).collect());
    }

    /// Gives `target` with a server's label for its address, and with its protocol if it can have
    /// but one. What else was left out stays so: a paused database stays paused when a reload gives
    /// it another backend.
    pub(super) fn resolve(&self, target: &Target) -> Result<Target, Refusal> {
        let (servers, mut target) = (self.servers(), target.clone());
        target.server = label(&servers, &target).or(target.server);
        let mut known = self.known(&servers, &target);
        for (part, wanted) in target.place().into_iter().enumerate() {
            let Some(wanted) = wanted else { continue };
            let names: BTreeSet<_> = known.iter().filter_map(|it| it.place()[part]).collect();
            if !names.contains(wanted) {
                let is_part =
                    |other: &usize| known.iter().any(|it| it.place()[*other] == Some(wanted));
                let instead =
                    (0..PARTS.len()).find(is_part).map(|it| format!(" (that is a {})", PARTS[it]));
                let instead = instead.unwrap_or_default();
                let (part, wanted) = (PARTS[part], legible(wanted));
                let others = if names.is_empty() { "none".to_owned() } else { listed(names) };
                let message =
                    format!("there is no {part} \"{wanted}\"{instead}; there are: {others}");
                return Err(Refusal::Invalid(message));
            }
            known.retain(|it| it.place()[part] == Some(wanted));
        }
        let protocols: BTreeSet<_> = known.into_iter().filter_map(|it| it.protocol).collect();
        match &target.backend {
            _ if protocols.len() == 1 => target.protocol = protocols.into_iter().next(),
            Some(backend) => {
                let protocols = listed(protocols);
                return Err(Refusal::Invalid(format!(
                    "several protocols have a backend {backend}; name one of them: {protocols}"
                )));
            }
            None => {}
        }
        Ok(target)
    }

    /// The server that `target` names, once for each backend that has it.
    pub(super) fn resolve_servers(&self, target: &Target) -> Result<Vec<Target>, Refusal> {
        if target.server.is_none() || target.database.is_some() || target.user.is_some() {
            return Err(Refusal::Invalid("this takes a server, and no database or user".into()));
        }
        let (target, servers) = (self.resolve(target)?, self.servers());
        let places = servers.iter().map(ServerRow::place).filter(|&place| target.covers(place));
        Ok(places.collect::<BTreeSet<_>>().into_iter().map(Target::from).collect())
    }

    /// What to add to the answer about a database or a user that may be misspelt.
    pub(super) fn doubt(&self, target: &Target) -> Option<&'static str> {
        let is_declared = || {
            let databases = lock(&self.0.databases);
            databases.values().flatten().any(|it| it.database == target.database)
        };
        let is_free_text = target.user.is_some() || target.database.is_some() && !is_declared();
        let has_pool = || self.pools().iter().any(|pool| target.covers(pool.place()));
        (is_free_text && !has_pool()).then_some("; it has no pool, so check the name")
    }

    /// A client may yet come with the database and the user that are `asked` for.
    fn known(&self, servers: &[ServerRow], asked: &Target) -> Vec<Target> {
        let backends = self.configured_backends().into_iter();
        let mut known: Vec<_> =
            backends.map(|it| Target::of_backend(it.protocol(), it.name())).collect();
        known.extend(servers.iter().map(|row| Target::from(row.place())));
        known.extend(self.pools().iter().map(|row| Target::from(row.place())));
        known.extend(lock(&self.0.databases).values().flatten().map(|it| Target {
            database: it.database.clone().or(asked.database.clone()),
            user: asked.user.clone(),
            ..it.clone()
        }));
        known
    }
}

/// An address stands for a server only if that has no other, which the command would hit too.
fn label(servers: &[ServerRow], target: &Target) -> Option<String> {
    let (wanted, home) = (target.server.as_ref()?, Target { server: None, ..target.clone() });
    let near = || servers.iter().filter(|row| home.overlaps(row.place()));
    if near().any(|row| row.server == *wanted) {
        return None;
    }
    let label = &near().find(|row| row.address == *wanted)?.server;
    near().all(|row| (row.server == *label) == (row.address == *wanted)).then(|| label.clone())
}
