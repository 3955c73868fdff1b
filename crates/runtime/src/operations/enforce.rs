//! Keeping the backends in step with the overrides.

use std::collections::BTreeMap;

use super::overrides::{Override, Overrides};
use super::{Change, Operations, OverrideRow, Refusal, ServerOverride, Target};
use crate::Phase;
use crate::backend::Pooled;
use crate::runtime::lock;

impl Operations {
    /// In the order in which they were made.
    pub fn overrides(&self) -> Vec<OverrideRow> {
        let overrides = lock(&self.0.overrides).clone();
        let backends = self.configured_backends();
        let row = |Override { change, target, by, since, .. }| {
            let in_effect = backends.iter().any(|backend| has(&**backend, &target));
            OverrideRow { change, target, by, since, in_effect }
        };
        overrides.0.into_iter().map(row).collect()
    }

    /// By the servers' labels. A protocol applies them whenever it makes or changes a backend.
    pub fn server_overrides(
        &self,
        protocol: &str,
        backend: &str,
    ) -> BTreeMap<String, ServerOverride> {
        lock(&self.0.overrides).of_servers(protocol, backend)
    }

    /// Whether new clients of a database are to be refused.
    pub fn is_disabled(&self, protocol: &str, backend: &str, database: &str) -> bool {
        let place = [Some(protocol), Some(backend), None, Some(database), None];
        lock(&self.0.overrides).targets(Change::Disabled).any(|target| target.covers(place))
    }

    /// Call after backends have been made or changed, and before any client can reach a new one.
    ///
    /// An override whose target is gone is kept, so that a server which was disabled for repairs
    /// does not return to service by dropping out of the file and coming back.
    pub fn apply_overrides(&self) {
        let _in_turn = lock(&self.0.applying);
        let overrides = lock(&self.0.overrides).clone();
        for backend in self.0.shared.backends() {
            let (protocol, name) = (backend.protocol(), backend.name().to_owned());
            if let Some(overseer) = backend.overseer() {
                overseer.steer(&overrides.of_servers(protocol, &name));
            }
            let pauses: Vec<_> = overrides.targets(Change::Paused).cloned().collect();
            backend.set_paused(Box::new(move |pool| {
                let (database, user) = (pool.database.as_deref(), pool.user.as_deref());
                pauses
                    .iter()
                    .any(|it| it.covers([Some(protocol), Some(&name), None, database, user]))
            }));
        }
    }

    /// For the process that takes over, and for those that drain.
    pub fn export_overrides(&self) -> serde_json::Value {
        lock(&self.0.overrides).export()
    }

    /// Takes the place of those that there are, from the next [`Self::apply_overrides`].
    pub fn import_overrides(&self, overrides: serde_json::Value) -> Result<(), serde_json::Error> {
        let mut overrides = Overrides::import(overrides)?;
        // A pause that has yet to take hold binds earlier processes, but its callers don't pass on.
        overrides.0.retain(|it| it.callers.is_empty() || self.phase() != Phase::Starting);
        *lock(&self.0.overrides) = overrides;
        Ok(())
    }

    /// Waits out an upgrade, whose new process would not learn of a change that is made meanwhile.
    pub(super) async fn change<T>(
        &self,
        change: impl FnOnce(&mut Overrides) -> T,
    ) -> Result<T, Refusal> {
        let _leading = tokio::select! {
            biased;
            leading = self.0.shared.lifecycle.lead() => leading,
            refusal = self.superseded() => return Err(refusal),
        };
        Ok(self.change_now(change))
    }

    pub(super) fn change_now<T>(&self, change: impl FnOnce(&mut Overrides) -> T) -> T {
        let outcome = change(&mut lock(&self.0.overrides));
        self.apply_overrides();
        outcome
    }
}

/// Databases come and go with their clients, so they are not asked for.
fn has(backend: &dyn Pooled, target: &Target) -> bool {
    let has_server = |label: &String| {
        backend.overseer().is_some_and(|it| it.servers().iter().any(|row| row.server == *label))
    };
    target.overlaps([Some(backend.protocol()), Some(backend.name()), None, None, None])
        && target.server.as_ref().is_none_or(has_server)
}
