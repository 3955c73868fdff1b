//! Servers and members that come and go, by a reload or by a lookup.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use stillwell_config::balance::UseBackups;
use stillwell_config::{Address, Pooling, Server};

use super::book::{self, Book, MemberRow, ServerRow};
use super::history::Chronicle;
use super::member::Profile;
use super::{Member, Roster, Terms};
use crate::runtime::lock;

impl Roster {
    /// Makes the servers and the limits those of `terms`. A server is the same while its address is.
    pub(super) fn rearrange(self: &Arc<Self>, book: &mut Book, terms: Terms<'_>) {
        let Terms { pooling, balancing, health, .. } = terms;
        let is_founding = book.servers.is_empty();
        let mut before: Vec<_> = mem::take(&mut book.servers).into_iter().map(Some).collect();
        let earlier = match_up(&mut before, &pooling.servers);
        before.iter().flatten().flat_map(|gone| &gone.slots).for_each(|&slot| vacate(book, slot));
        (book.method, book.slow_start) = (book::method(balancing), balancing.slow_start);
        book.secret = balancing.sticky.as_ref().and_then(|sticky| sticky.secret.clone());
        book.limits.reconfigure(terms);
        book.is_withdrawn = false;
        book.chronicle = health.state_log.as_ref().map(Chronicle::new);
        for (index, (config, earlier)) in pooling.servers.iter().zip(earlier).enumerate() {
            let is_named = matches!(config.address, Address::Host { .. });
            let (slots, is_unresolved, is_founder) = match earlier {
                Some(row) => (row.slots, row.is_unresolved, row.is_founder),
                None => (Vec::new(), is_named, is_founding),
            };
            book.servers.push(ServerRow {
                config: Arc::new(config.clone()),
                weight: config.weight,
                state: config.state,
                is_checked: health.checks(config),
                is_unresolved,
                is_founder,
                slots,
                tier: match balancing.use_backups {
                    _ if !config.backup => 0,
                    UseBackups::All => 1,
                    UseBackups::First => 1 + index,
                },
            });
            self.update_members(book, index);
            if !is_named {
                self.give_addresses(book, index, std::slice::from_ref(&config.address));
            }
        }
        book.follow_overrides();
        self.set_budgets(book, pooling);
        self.publish(book);
    }

    fn update_members(&self, book: &mut Book, server: usize) {
        let ServerRow { config, slots, .. } = &book.servers[server];
        for &slot in slots {
            let row = &mut book.members[slot];
            let profile = Profile::new(config, row.member.address(), book.secret.as_ref());
            row.member.profile.store(Arc::new(profile));
            row.server = Some(server);
            if self.connections.refit(slot, server) {
                row.streams = 1;
            }
        }
    }

    /// What is lowered goes first, so a limit that takes over from another lets no dial through.
    fn set_budgets(&self, book: &mut Book, pooling: &Pooling) {
        let mut raised = Vec::new();
        for slot in 0..book.members.len() {
            let Some(server) = book.server_of(slot) else { continue };
            let new = book.limits.max_connections(&server.config);
            let old = mem::replace(&mut book.members[slot].max_connections, new);
            if new.unwrap_or(u32::MAX) < old.unwrap_or(u32::MAX) {
                self.connections.set_budget(slot, new);
            } else if new != old {
                raised.push((slot, new));
            }
        }
        self.connections.reconfigure(pooling, book.members.len());
        raised.into_iter().for_each(|(slot, new)| self.connections.set_budget(slot, new));
    }

    /// Makes `addresses` the members of each server at the `configured` one. The others are
    /// withdrawn: they get no more work, and their connections are retired.
    pub fn set_addresses(self: &Arc<Self>, configured: &Address, addresses: &[Address]) {
        let (book, mut has_changed) = (&mut *lock(&self.book), false);
        for server in 0..book.servers.len() {
            if book.servers[server].config.address == *configured {
                let most = book.servers[server].config.max_addresses.unwrap_or(u32::MAX);
                let used = &addresses[..addresses.len().min(most as usize)];
                has_changed |= self.give_addresses(book, server, used);
            }
        }
        if has_changed {
            self.publish(book);
        }
    }

    /// Makes `address` the one member of the server with that label, and tells whether there is one.
    pub(crate) fn move_server(self: &Arc<Self>, label: &str, address: &Address) -> bool {
        let book = &mut *lock(&self.book);
        let server = book.servers.iter().position(|server| server.config.label() == label);
        if server.is_some_and(|it| self.give_addresses(book, it, std::slice::from_ref(address))) {
            self.publish(book);
        }
        server.is_some()
    }

    /// The members of the servers at `configured` stay, and replace the connections that they have.
    pub(crate) fn retire_connections(&self, configured: &Address) {
        let book = lock(&self.book);
        let servers = book.servers.iter().filter(|server| server.config.address == *configured);
        servers.flat_map(|server| &server.slots).for_each(|&slot| self.connections.retire(slot));
    }

    /// Nobody waits any longer for a name that is no longer looked up.
    pub(super) fn withdraw(&self) {
        self.change(|book| {
            book.is_withdrawn = true;
            book.servers.iter_mut().for_each(|server| server.is_unresolved = false);
        });
    }

    /// Tells whether that changed anything.
    fn give_addresses(self: &Arc<Self>, book: &mut Book, server: usize, new: &[Address]) -> bool {
        let row = &mut book.servers[server];
        let was_unresolved = mem::take(&mut row.is_unresolved);
        let (mut slots, gone): (Vec<_>, Vec<_>) = (mem::take(&mut row.slots).into_iter())
            .partition(|&slot| new.contains(book.members[slot].member.address()));
        gone.iter().for_each(|&slot| vacate(book, slot));
        let kept = slots.len();
        for address in new {
            if !slots.iter().any(|&slot| book.members[slot].member.address() == address) {
                slots.push(self.enrol(book, server, address));
            }
        }
        for &slot in &slots {
            book.members[slot].member.has_siblings.store(slots.len() > 1, Ordering::Relaxed);
        }
        let has_changed = was_unresolved || !gone.is_empty() || slots.len() > kept;
        (book.servers[server].slots, book.servers[server].is_founder) = (slots, false);
        has_changed
    }

    /// An address that returns gets its old slot, so that its limits count what is still in flight.
    fn enrol(self: &Arc<Self>, book: &mut Book, server: usize, address: &Address) -> usize {
        let vacated = book.vacated.iter().copied();
        let is_unused = |&slot: &usize| {
            !book.members[slot].is_in_service
                && self.connections.is_quiet(slot)
                && self.in_flight(slot) == 0
        };
        let own = vacated.clone().find(|&slot| book.members[slot].member.address() == address);
        let reused = own.or_else(|| vacated.clone().find(is_unused));
        let server_row = &book.servers[server];
        let max_connections = book.limits.max_connections(&server_row.config);
        let slot = reused.unwrap_or_else(|| self.connections.add(server, max_connections));
        book.vacated.remove(&slot);
        let member = Arc::new(Member::new(self, slot, server_row, address, book.secret.as_ref()));
        self.members.fill(slot, || Arc::clone(&member).into()).store(Arc::clone(&member));
        let mut row = MemberRow::new(member, server, server_row.is_founder);
        row.max_connections = max_connections;
        match book.members.get_mut(slot) {
            // If its address has only passed from one server to another, it still has connections.
            Some(earlier) => {
                self.connections.renew(slot);
                self.connections.set_budget(slot, max_connections);
                let is_redialled = self.connections.refit(slot, server) || !earlier.is_in_service;
                row.streams = if is_redialled { 1 } else { earlier.streams };
                row.is_in_service = earlier.is_in_service;
                *earlier = row;
            }
            None => book.members.push(row),
        }
        slot
    }
}

fn vacate(book: &mut Book, slot: usize) {
    book.members[slot].server = None;
    book.vacated.insert(slot);
    book.members[slot].member.withdrawal.raise();
}

/// Takes out of `before` the row of each of `servers`. Among those of one address, names decide.
fn match_up(before: &mut [Option<ServerRow>], servers: &[Server]) -> Vec<Option<ServerRow>> {
    let mut by_address = HashMap::<Address, Vec<usize>>::new();
    for (index, row) in before.iter().flatten().enumerate() {
        by_address.entry(row.config.address.clone()).or_default().push(index);
    }
    let mut take = |server: &Server, is_strict: bool| {
        by_address.get(&server.address)?.iter().find_map(|&index| {
            before[index].take_if(|row| !is_strict || row.config.name == server.name)
        })
    };
    let named: Vec<_> = servers.iter().map(|server| take(server, true)).collect();
    named
        .into_iter()
        .zip(servers)
        .map(|(row, server)| row.or_else(|| take(server, false)))
        .collect()
}
