//! Budgets of which another process has a part, as it does during an upgrade.
//!
//! A key's own budget is not among them, since keys have no names. Whoever wants one shared puts
//! the key in a group of the same size.

use std::collections::HashMap;

use super::Ledger;
use crate::gate::{Gate, Limit, Scope};
use crate::{Call, Cargo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetName<'a> {
    Backend,
    Server(usize),
    /// Its kind in one byte, and then the name that it was given.
    Group(&'a [u8]),
}

/// How one process stands under one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub limit: Option<u32>,
    /// As much of the limit as it was last given.
    pub allowed: u32,
    pub used: u32,
    /// What it would use if it had the limit to itself.
    pub needed: u32,
}

/// Where a gate is in the ledger.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Backend,
    Server(usize),
    Group(usize),
}

impl<T: Cargo> Ledger<T> {
    pub(crate) fn share(
        &mut self,
        call: &mut Call<T>,
        is_shared: bool,
        mut allot: impl FnMut(BudgetName<'_>, Standing) -> u32,
    ) {
        self.is_shared = is_shared;
        let (shortfalls, mut has_changed) = (self.shortfalls(), false);
        let mut ask = |name: BudgetName<'_>, place: Place, gate: &mut Gate| {
            let (allowed, used) = (gate.allowed(), gate.used);
            let wanted = used.saturating_add(shortfalls.get(&place).copied().unwrap_or(0));
            let limit = Some(gate.limit).filter(|&limit| limit != u32::MAX);
            let needed = wanted.min(gate.limit).max(used);
            gate.allowance = allot(name, Standing { limit, allowed, used, needed });
            has_changed |= gate.allowed() != allowed;
        };
        ask(BudgetName::Backend, Place::Backend, &mut self.backend);
        for (slot, server) in self.servers.iter_mut().enumerate() {
            ask(BudgetName::Server(slot), Place::Server(slot), &mut server.sockets);
        }
        for (name, &id) in &self.group_names {
            ask(BudgetName::Group(name), Place::Group(id), &mut self.groups[id].sockets);
        }
        if has_changed {
            self.follow_limits(call);
        }
    }

    /// The connections that would be dialled under each budget, were there no other process.
    fn shortfalls(&self) -> HashMap<Place, u32> {
        let mut shortfalls = HashMap::new();
        for (key, account) in &self.keys {
            let is_lobby = self.servers[account.key.server()].is_lobby;
            if account.queue.is_empty() || account.is_paused || is_lobby {
                continue;
            }
            let wanted = (account.queue.len() as u32).div_ceil(account.capacity);
            let gates = self.scopes(key).map(|scope| self.gate(key, Limit::Sockets(scope)));
            let room = gates.map(|gate| gate.limit.saturating_sub(gate.used));
            let missing = room.fold(wanted.saturating_sub(account.claims()), u32::min);
            for scope in self.shared_scopes(key) {
                let place = match scope {
                    Scope::Group(_) => Place::Group(self.budget_of(key, scope)),
                    Scope::Server => Place::Server(self.server_of(key)),
                    Scope::Key | Scope::Backend => Place::Backend,
                };
                *shortfalls.entry(place).or_default() += missing;
            }
        }
        shortfalls
    }
}
