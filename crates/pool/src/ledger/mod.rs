//! Everything that is decided across workers: budgets, the queue, dials and closes.
//!
//! Each event changes the books and then calls `settle`, which does whatever has become possible.
//! So between calls no waiter could be served, dialled for or made room for.

mod changes;
mod dispatch;
mod reports;
mod sharing;
mod sockets;
mod upkeep;
mod waiting;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

pub use reports::{Census, KeyReport};
pub use sharing::{BudgetName, Standing};
use slab::Slab;

use self::changes::Choice;
use crate::back_off::BackOff;
use crate::gate::{Gate, Limit, Scope};
use crate::lifetime::Lifetime;
use crate::multiplexed::Multiplexed;
use crate::queue::{Queue, Waiters};
use crate::reach::SharedReach;
use crate::sync::Summons;
use crate::triage::Triage;
use crate::{Budget, Cargo, Group, GroupKind, Key, KeyLimits, Settings};

pub(crate) struct Ledger<T: Cargo> {
    settings: Settings,
    signals: Arc<Signals>,
    backend: Gate,
    servers: Vec<ServerAccount<T>>,
    groups: Slab<GroupAccount>,
    group_names: HashMap<Box<[u8]>, usize>,
    keys: Slab<KeyAccount<T>>,
    waiters: Waiters<T>,
    /// Keys in the line of a socket budget that they share with others.
    starving: usize,
    /// Set from when a limit changes until a sweep finds no gate overdrawn.
    is_trimming: bool,
    holds_dials: bool,
    /// Another process has a part of each budget.
    is_shared: bool,
    /// The process is on its way out, so nothing is kept warm.
    is_winding_down: bool,
    /// Picks the keys that lend nothing.
    paused: Choice<T>,
    next_id: u64,
    /// The key that last gave up a spare connection; the search for the next starts after it.
    last_giver: usize,
    /// The keys that have an open connection. There may be thousands that have none.
    holders: BTreeSet<usize>,
    /// Every key whose triage is on, among others that have had a turn wasted.
    triaged: BTreeSet<usize>,
    random: fastrand::Rng,
}

/// What the ledger tells the workers without their taking its lock.
#[repr(align(128))]
pub(crate) struct Signals {
    /// Raised while a key waits for any other to give up a connection, or a limit may be exceeded.
    pub(crate) starved: Summons,
    pub(crate) lifetime: Lifetime,
}

struct ServerAccount<T: Cargo> {
    sockets: Gate,
    dials: Gate,
    back_off: BackOff,
    last_error: Option<T::Error>,
    reach: Arc<SharedReach>,
    /// Whether its keys have their warm minimum.
    is_warm: bool,
    /// Nothing is ever dialled for its waiters.
    is_lobby: bool,
}

impl<T: Cargo> ServerAccount<T> {
    fn new(budget: Budget, max_dials: u32) -> Self {
        Self {
            sockets: budget.into(),
            dials: Gate::new(Some(max_dials)),
            back_off: BackOff::default(),
            last_error: None,
            reach: Arc::default(),
            is_warm: true,
            is_lobby: false,
        }
    }
}

struct GroupAccount {
    handle: Group,
    sockets: Gate,
}

struct KeyAccount<T: Cargo> {
    key: Arc<Key<T>>,
    sockets: Gate,
    groups: [Option<Group>; GroupKind::COUNT],
    warm: u32,
    /// No warm connection is dialled before this.
    rests_until: Option<Instant>,
    generation: u64,
    queue: Queue,
    triage: Triage,
    /// The line that this key stands in; never more than one.
    line: Option<Limit>,
    /// Connections that are established and not closing.
    open: u32,
    dials: u32,
    /// Connections that are closing so that this key may dial.
    promised: u32,
    multiplexed: Vec<Multiplexed<T::Connection>>,
    /// How many waiters a new connection is expected to serve: as many as the last one could.
    capacity: u32,
    back_off: BackOff,
    last_error: Option<T::Error>,
    rejected: bool,
    is_paused: bool,
    /// What every checkout fails with, while the key is out of service.
    suspension: Option<T::Error>,
}

impl<T: Cargo> KeyAccount<T> {
    /// Connections on their way.
    fn claims(&self) -> u32 {
        self.dials + self.promised
    }

    /// Its part of a shared socket budget, once what is under way has ended.
    fn share(&self) -> u32 {
        self.open + self.claims()
    }
}

impl<T: Cargo> Ledger<T> {
    pub(crate) fn new(settings: Settings, signals: Arc<Signals>) -> Self {
        let max_dials = settings.terms.max_dials;
        let servers = settings.servers.iter().map(|&budget| ServerAccount::new(budget, max_dials));
        Self {
            signals,
            backend: settings.terms.backend.into(),
            servers: servers.collect(),
            groups: Slab::new(),
            group_names: HashMap::new(),
            keys: Slab::new(),
            waiters: Slab::new(),
            starving: 0,
            is_trimming: false,
            holds_dials: false,
            is_shared: false,
            is_winding_down: false,
            paused: Box::new(|_| false),
            next_id: 0,
            last_giver: 0,
            holders: BTreeSet::new(),
            triaged: BTreeSet::new(),
            random: fastrand::Rng::with_seed(settings.seed),
            settings,
        }
    }

    pub(crate) fn add_server(&mut self, budget: Budget) -> usize {
        let account = ServerAccount::new(budget, self.max_dials());
        let sockets = Gate::from(budget).closed_if(self.is_shared);
        self.servers.push(ServerAccount { sockets, ..account });
        self.servers.len() - 1
    }

    pub(crate) fn servers(&self) -> usize {
        self.servers.len()
    }

    pub(crate) fn add_lobby(&mut self) -> usize {
        let account = ServerAccount::new(Budget { connections: None }, 0);
        self.servers.push(ServerAccount { is_warm: false, is_lobby: true, ..account });
        self.servers.len() - 1
    }

    pub(crate) fn begin_suspended(&mut self, key: usize, capacity: u32, error: T::Error) {
        let account = &mut self.keys[key];
        (account.capacity, account.suspension) = (capacity.max(1), Some(error));
    }

    pub(crate) fn group(&mut self, kind: GroupKind, name: &[u8], connections: u32) -> Group {
        let name = [&[kind as u8], name].concat().into_boxed_slice();
        if let Some(&id) = self.group_names.get(&name) {
            return self.groups[id].handle.clone();
        }
        let handle = Group { kind, id: Arc::new(self.groups.vacant_key()) };
        let sockets = Gate::new(Some(connections)).closed_if(self.is_shared);
        let id = self.groups.insert(GroupAccount { handle: handle.clone(), sockets });
        self.group_names.insert(name, id);
        handle
    }

    pub(crate) fn add_key<'g>(
        &mut self,
        server: usize,
        identity: T::Identity,
        limits: KeyLimits,
        joined: impl IntoIterator<Item = &'g Group>,
    ) -> Arc<Key<T>> {
        let mut groups = [const { None }; GroupKind::COUNT];
        joined.into_iter().for_each(|group| groups[group.kind as usize] = Some(group.clone()));
        let workers = self.settings.workers;
        let (id, reach) = (self.keys.vacant_key(), Arc::clone(&self.servers[server].reach));
        let key = Arc::new(Key::new(id, server, reach, identity, workers));
        let is_paused = (self.paused)(&key);
        key.summons.set(is_paused);
        self.keys.insert(KeyAccount {
            key: Arc::clone(&key),
            sockets: limits.budget.into(),
            groups,
            warm: limits.warm,
            rests_until: None,
            generation: 0,
            queue: Queue::new(workers),
            triage: Triage::default(),
            line: None,
            open: 0,
            dials: 0,
            promised: 0,
            multiplexed: Vec::new(),
            capacity: 1,
            back_off: BackOff::default(),
            last_error: None,
            rejected: false,
            is_paused,
            suspension: None,
        });
        key
    }

    fn server_of(&self, key: usize) -> usize {
        self.keys[key].key.server()
    }

    /// The scopes whose budgets apply to `key`, from the narrowest to the widest.
    fn scopes(&self, key: usize) -> impl DoubleEndedIterator<Item = Scope> + use<T> {
        let has_group = self.keys[key].groups.each_ref().map(Option::is_some);
        Scope::ALL.into_iter().filter(move |scope| match *scope {
            Scope::Group(kind) => has_group[kind as usize],
            _ => true,
        })
    }

    /// Those that it may share with other keys.
    fn shared_scopes(&self, key: usize) -> impl DoubleEndedIterator<Item = Scope> + use<T> {
        self.scopes(key).filter(|&scope| scope != Scope::Key)
    }

    /// Which of the budgets of `scope` is `key`'s, or an index of none.
    fn budget_of(&self, key: usize, scope: Scope) -> usize {
        match scope {
            Scope::Key => key,
            Scope::Group(kind) => {
                self.keys[key].groups[kind as usize].as_ref().map_or(usize::MAX, |group| *group.id)
            }
            Scope::Server => self.server_of(key),
            Scope::Backend => 0,
        }
    }

    /// Whether `other` counts in `key`'s budget of `scope`.
    fn shares(&self, key: usize, other: usize, scope: Scope) -> bool {
        self.budget_of(key, scope) == self.budget_of(other, scope)
    }

    fn gate(&self, key: usize, limit: Limit) -> &Gate {
        let Limit::Sockets(scope) = limit else { return &self.servers[self.server_of(key)].dials };
        let budget = self.budget_of(key, scope);
        match scope {
            Scope::Key => &self.keys[budget].sockets,
            Scope::Group(_) => &self.groups[budget].sockets,
            Scope::Server => &self.servers[budget].sockets,
            Scope::Backend => &self.backend,
        }
    }

    fn gate_mut(&mut self, key: usize, limit: Limit) -> &mut Gate {
        let Limit::Sockets(scope) = limit else {
            let server = self.server_of(key);
            return &mut self.servers[server].dials;
        };
        let budget = self.budget_of(key, scope);
        match scope {
            Scope::Key => &mut self.keys[budget].sockets,
            Scope::Group(_) => &mut self.groups[budget].sockets,
            Scope::Server => &mut self.servers[budget].sockets,
            Scope::Backend => &mut self.backend,
        }
    }

    /// The narrowest of `key`'s budgets that is full.
    fn full_scope(&self, key: usize) -> Option<Scope> {
        self.scopes(key).find(|&scope| !self.gate(key, Limit::Sockets(scope)).has_room())
    }

    fn count_socket(&mut self, key: usize, change: i32) {
        self.count(key, self.scopes(key).map(Limit::Sockets), change);
    }

    fn count_kept(&mut self, key: usize, change: i32) {
        for scope in self.scopes(key) {
            let gate = self.gate_mut(key, Limit::Sockets(scope));
            gate.kept = gate.kept.strict_add_signed(change);
        }
    }

    fn key_ids(&self) -> Vec<usize> {
        self.keys.iter().map(|(key, _)| key).collect()
    }

    /// While `giver`'s connection closes, it holds `heir`'s room in the budgets that they share. In
    /// the others the heir holds room of its own, or the first that comes free.
    fn count_promise(&mut self, heir: usize, giver: usize, change: i32) {
        self.keys[heir].promised = self.keys[heir].promised.strict_add_signed(change);
        for scope in self.scopes(heir) {
            if !self.shares(heir, giver, scope) {
                self.count(heir, [Limit::Sockets(scope)], change);
            }
        }
    }

    fn count(&mut self, key: usize, limits: impl IntoIterator<Item = Limit>, change: i32) {
        for limit in limits {
            let gate = self.gate_mut(key, limit);
            gate.used = gate.used.strict_add_signed(change);
        }
    }
}
