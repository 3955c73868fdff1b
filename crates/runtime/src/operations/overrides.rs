//! What operators have put in the place of the configuration.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stillwell_config::balance::ServerState;

use super::{ServerOverride, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Change {
    Paused,
    Drained,
    Disabled,
    /// A server that the configuration drains or disables.
    Enabled,
    Weight {
        weight: u32,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct OverrideRow {
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub target: Target,
    pub by: String,
    /// In RFC 3339.
    pub since: String,
    /// False while the configuration lacks its backend or server.
    pub in_effect: bool,
}

/// What is serialized passes to the next process, which may be any later version: add fields and
/// kinds, but change none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Override {
    #[serde(flatten)]
    pub(super) change: Change,
    pub(super) target: Target,
    pub(super) by: String,
    pub(super) since: String,
    /// For a pause that has yet to take hold, the callers who wait for that. It ends with the last.
    #[serde(default)]
    pub(super) callers: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Overrides(pub(super) Vec<Override>);

impl Change {
    fn state(self) -> Option<ServerState> {
        match self {
            Self::Drained => Some(ServerState::Drain),
            Self::Disabled => Some(ServerState::Maintenance),
            Self::Enabled => Some(ServerState::Ready),
            Self::Paused | Self::Weight { .. } => None,
        }
    }

    pub(super) fn is_state(self) -> bool {
        self.state().is_some()
    }

    fn replaces(self, other: Self) -> bool {
        self.is_state() && other.is_state()
            || std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

impl Overrides {
    /// To repeat a change leaves it as it was, with its author and its time.
    pub(super) fn set(&mut self, change: Change, target: &Target, by: &str) -> &mut Override {
        self.0.retain(|it| {
            it.target != *target || it.change == change || !change.replaces(it.change)
        });
        let known = self.0.iter().position(|it| it.target == *target && it.change == change);
        let index = known.unwrap_or_else(|| {
            let (target, by) = (target.clone(), by.to_owned());
            let since = format!("{:.0}", Timestamp::now());
            self.0.push(Override { change, target, by, since, callers: Vec::new() });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// Drops the changes that `is_meant` picks within `target`, and tells how many there were.
    pub(super) fn remove(&mut self, target: &Target, is_meant: impl Fn(Change) -> bool) -> usize {
        self.0.extract_if(.., |it| is_meant(it.change) && target.covers(it.target.place())).count()
    }

    pub(super) fn targets(&self, change: Change) -> impl Iterator<Item = &Target> {
        self.0.iter().filter(move |it| it.change == change).map(|it| &it.target)
    }

    pub(super) fn of_servers(
        &self,
        protocol: &str,
        backend: &str,
    ) -> BTreeMap<String, ServerOverride> {
        let (backend, mut servers) = (Target::of_backend(protocol, backend), BTreeMap::new());
        for it in self.0.iter().filter(|it| backend.covers(it.target.place())) {
            let Some(label) = it.target.server.clone() else { continue };
            let server: &mut ServerOverride = servers.entry(label).or_default();
            match it.change {
                Change::Weight { weight } => server.weight = Some(weight),
                change => server.state = change.state(),
            }
        }
        servers
    }

    pub(super) fn export(&self) -> Value {
        json!({ "overrides": self.0 })
    }

    /// Fails on a kind that it doesn't know, since to drop one could send work to a server that is
    /// being repaired.
    pub(super) fn import(exported: Value) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Exported {
            overrides: Vec<Override>,
        }
        let exported: Option<Exported> = serde_json::from_value(exported)?;
        Ok(Self(exported.map(|it| it.overrides).unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server() -> Target {
        Target::from([Some("http"), Some("app"), Some("a"), None, None])
    }

    #[test]
    fn a_server_has_one_state_and_one_weight() {
        let mut overrides = Overrides::default();
        let weight = |weight| Change::Weight { weight };
        for change in [Change::Drained, weight(2), Change::Disabled, weight(3)] {
            overrides.set(change, &server(), "me");
        }
        let expected = ServerOverride { state: Some(ServerState::Maintenance), weight: Some(3) };
        assert_eq!(overrides.of_servers("http", "app")["a"], expected);
        assert_eq!((overrides.0.len(), overrides.of_servers("tcp", "app").len()), (2, 0));
    }

    #[test]
    fn what_the_first_version_exported_is_read_and_unknown_fields_are_passed_over() {
        let exported = json!({ "later": 1, "overrides": [
            { "kind": "weight", "weight": 7, "by": "uid 0", "since": "2026-01-01T00:00:00Z", "later": 1,
              "target": { "protocol": "http", "backend": "app", "server": "a", "database": null, "user": null } },
            { "kind": "paused", "by": "uid 0", "since": "2026-01-01T00:00:00Z", "target": { "database": "shop" } },
        ]});
        let overrides = Overrides::import(exported).unwrap();
        assert_eq!(overrides.of_servers("http", "app")["a"].weight, Some(7));
        assert_eq!(overrides.targets(Change::Paused).count(), 1);
        assert_eq!(Overrides::import(overrides.export()).unwrap().0, overrides.0);
    }
}
