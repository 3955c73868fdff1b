//! Another list of servers, other settings, and what the operator wants of each server.

use std::mem;
use std::time::Duration;

use stillwell_config::balance::ServerState;
use stillwell_config::cluster::Monitor;
use stillwell_config::{Server, postgres as config};

use super::election::Reign;
use super::{Hold, Machine};

impl Machine {
    /// `origins` has, for each server in the new list, its place in the old. A [`Self::review`] must
    /// follow.
    pub(in crate::cluster) fn reconfigure(
        &mut self,
        config: &config::Backend,
        monitor: &Monitor,
        origins: &[Option<usize>],
    ) {
        let mut old = mem::replace(self, Self::new(config, monitor));
        (self.terms, self.latest, self.primary_changes) =
            (old.terms, old.latest, old.primary_changes);
        // Servers that are all new may well be of another cluster, or of an earlier timeline.
        if origins.iter().all(Option::is_none) {
            return;
        }
        for (member, origin) in self.members.iter_mut().zip(origins) {
            if let Some(origin) = *origin {
                let label = mem::take(&mut member.label);
                *member = mem::take(&mut old.members[origin]);
                member.label = label;
            }
        }
        let moved = |server: usize| origins.iter().position(|&origin| origin == Some(server));
        let is_unmoved = (0..origins.len().max(old.members.len())).all(|it| moved(it) == Some(it));
        self.reign =
            old.reign.and_then(|reign| Some(Reign { server: moved(reign.server)?, ..reign }));
        self.primary = match old.primary {
            Ok(server) => moved(server).ok_or(Hold::Starting),
            Err(hold) => Err(if is_unmoved { hold } else { Hold::Starting }),
        };
        self.destination = old.destination.and_then(moved);
        (self.has_started, self.history) = (old.has_started, old.history);
        (self.system, self.highest_timeline) = (old.system, old.highest_timeline);
        old.warned.retain(|(server, _)| is_unmoved || server.is_none());
        self.warned = old.warned;
    }

    /// Takes the listed servers, with the operator's overrides. A [`Self::review`] must follow.
    pub(in crate::cluster) fn steer<'s>(&mut self, wanted: impl Iterator<Item = &'s Server>) {
        for (server, wanted) in self.servers.iter_mut().zip(wanted) {
            (server.state, server.weight) = (wanted.state, wanted.weight);
        }
    }

    /// Lets a standby that was lost rejoin. A [`Self::review`] must follow.
    pub(in crate::cluster) fn attach(&mut self, server: usize) {
        self.members[server].is_detached = false;
    }

    pub(in crate::cluster) fn timeout(&self) -> Duration {
        self.monitor.timeout
    }

    /// The operator is at work on it, so its loss calls for no promotion.
    pub(in crate::cluster) fn is_primary_disabled(&self) -> bool {
        self.reign.is_some_and(|reign| self.is_disabled(reign.server))
    }

    pub(super) fn is_disabled(&self, server: usize) -> bool {
        self.servers[server].state == ServerState::Maintenance
    }

    /// It is neither drained nor disabled.
    pub(super) fn is_wanted(&self, server: usize) -> bool {
        self.servers[server].state == ServerState::Ready
    }
}
