//! What an operator changes in a pool that is in use: its limits, and whether it lends.

use std::time::Duration;

use super::Ledger;
use crate::gate::Limit;
use crate::{Budget, Call, Cargo, CloseReason, Group, Key, KeyLimits, Terms};

/// Picks keys. It runs under the ledger's lock.
pub(crate) type Choice<T> = Box<dyn Fn(&Key<T>) -> bool + Send>;

impl<T: Cargo> Ledger<T> {
    pub(crate) fn set_terms(&mut self, call: &mut Call<T>, terms: Terms) {
        if std::mem::replace(&mut self.settings.terms, terms) == terms {
            return;
        }
        self.backend.set_limit(terms.backend.connections);
        self.signals.lifetime.set(terms.max_lifetime);
        self.hold_dials(call, self.holds_dials);
    }

    pub(crate) fn hold_dials(&mut self, call: &mut Call<T>, are_held: bool) {
        self.holds_dials = are_held;
        let max_dials = self.max_dials();
        for server in self.servers.iter_mut().filter(|server| !server.is_lobby) {
            server.dials.set_limit(Some(max_dials));
        }
        self.follow_limits(call);
    }

    pub(super) fn max_dials(&self) -> u32 {
        if self.holds_dials { 0 } else { self.settings.terms.max_dials }
    }

    pub(crate) fn set_server_budget(&mut self, call: &mut Call<T>, server: usize, budget: Budget) {
        if self.servers[server].sockets.set_limit(budget.connections) {
            self.follow_limits(call);
        }
    }

    pub(crate) fn set_group_limit(&mut self, call: &mut Call<T>, group: &Group, connections: u32) {
        if self.groups[*group.id].sockets.set_limit(Some(connections)) {
            self.follow_limits(call);
        }
    }

    pub(crate) fn set_key_limits(&mut self, call: &mut Call<T>, key: usize, limits: KeyLimits) {
        self.keys[key].warm = limits.warm;
        if self.keys[key].sockets.set_limit(limits.budget.connections) {
            self.start_trimming();
            self.settle(call, key);
        }
    }

    /// A paused key has no connection but those that are still lent.
    pub(crate) fn set_paused(&mut self, call: &mut Call<T>, paused: Choice<T>) {
        let mut changed = Vec::new();
        for (key, account) in &mut self.keys {
            let is_paused = paused(&account.key);
            if std::mem::replace(&mut account.is_paused, is_paused) != is_paused {
                account.key.summons.raise();
                changed.push((key, is_paused));
            }
        }
        // Only now, since what one key frees must not go to another that is about to be paused.
        for (key, is_paused) in changed {
            if is_paused {
                self.retire(call, key, Duration::ZERO);
            } else {
                // The server may have been replaced meanwhile, which is what pauses are for.
                self.forgive_key(call, key);
            }
        }
        self.paused = paused;
    }

    pub(super) fn follow_limits(&mut self, call: &mut Call<T>) {
        self.start_trimming();
        self.key_ids().into_iter().for_each(|key| self.settle(call, key));
    }

    /// From now on releases come to the ledger, where [`Self::trim`] sees them.
    fn start_trimming(&mut self) {
        self.is_trimming = true;
        self.signals.starved.raise();
    }

    /// Closes what `key` has idle for as long as one of its budgets is overdrawn.
    pub(super) fn trim(&mut self, call: &mut Call<T>, key: usize) {
        while self.is_overdrawn(key) {
            let Some(entry) = self.take_spare(call.now, key, None) else {
                // A busy connection of this kind may never fall idle by itself.
                let shared = &mut self.keys[key].multiplexed;
                if shared.iter().all(|it| it.condemned.is_none())
                    && let Some(last) = shared.last_mut()
                {
                    last.condemned = Some(CloseReason::OverLimit);
                }
                return;
            };
            self.start_closing(call, key, entry, CloseReason::OverLimit, None);
        }
    }

    pub(super) fn is_overdrawn(&self, key: usize) -> bool {
        self.scopes(key).any(|scope| self.gate(key, Limit::Sockets(scope)).is_overdrawn())
    }
}
