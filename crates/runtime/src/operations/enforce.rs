//! Keeping the backends in step with the overrides.

use std::collections::BTreeMap;

use tokio::sync::watch;

use super::overrides::{Override, Overrides};
use super::{Change, Operations, OverrideRow, Refusal, ServerOverride, Target};
use crate::backend::Pooled;
use crate::runtime::lock;

impl Operations {
    /// In the order in which they were made.
    pub fn overrides(&self) -> Vec<OverrideRow> {
        let overrides = self.0.overrides.borrow().clone();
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
        self.0.overrides.borrow().of_servers(protocol, backend)
    }

    /// Whether new clients of a database are to be refused.
    pub fn is_disabled(&self, protocol: &str, backend: &str, database: &str) -> bool {
        let place = [Some(protocol), Some(backend), None, Some(database), None];
        self.0.overrides.borrow().targets(Change::Disabled).any(|target| target.covers(place))
    }

    /// Call after backends have been made or changed, and before any client can reach a new one.
    ///
    /// An override whose target is gone is kept, so that a server which was disabled for repairs
    /// does not return to service by dropping out of the file and coming back.
    pub fn apply_overrides(&self) {
        let _in_turn = lock(&self.0.applying);
        let overrides = self.0.overrides.borrow().clone();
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

    /// For the process that takes over.
    pub fn export_overrides(&self) -> serde_json::Value {
        self.0.overrides.borrow().export()
    }

    /// Takes the place of those that there are, from the next [`Self::apply_overrides`].
    pub fn import_overrides(&self, overrides: serde_json::Value) -> Result<(), serde_json::Error> {
        self.0.overrides.send_replace(Overrides::import(overrides)?);
        Ok(())
    }

    /// Ready once the overrides may have changed since this call.
    pub fn overrides_changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut overrides: watch::Receiver<_> = self.0.overrides.subscribe();
        async move { _ = overrides.changed().await }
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
        let mut outcome = None;
        self.0.overrides.send_modify(|overrides| outcome = Some(change(overrides)));
        self.apply_overrides();
        outcome.expect("the change has been made")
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
