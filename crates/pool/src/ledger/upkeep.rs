//! What happens with time rather than with traffic.

use std::sync::Arc;
use std::time::Duration;

use super::Ledger;
use crate::back_off::BackOff;
use crate::gate::Limit;
use crate::lease::Entry;
use crate::queue::State;
use crate::{Call, Cargo, CloseReason, DialReason};

impl<T: Cargo> Ledger<T> {
    pub(crate) fn sweep(&mut self, call: &mut Call<T>) {
        self.is_trimming =
            self.is_trimming && self.keys.iter().any(|(key, _)| self.is_overdrawn(key));
        for key in self.key_ids() {
            let is_retired = Arc::strong_count(&self.keys[key].key) == 1;
            self.close_stale(call, key, is_retired);
            self.settle(call, key);
            let account = &self.keys[key];
            if !is_retired {
                self.warm_up(call, key);
            } else if account.sockets.used == 0 && account.promised == 0 && account.queue.is_empty()
            {
                self.keys.remove(key);
            }
        }
        self.groups.retain(|_, group| Arc::strong_count(&group.handle.id) > 1);
        self.group_names.retain(|_, &mut id| self.groups.contains(id));
    }

    pub(crate) fn retire(&mut self, call: &mut Call<T>, key: usize, rest: Duration) {
        let (account, mut idle) = (&mut self.keys[key], Vec::new());
        account.generation += 1;
        account.rests_until = account.rests_until.max(call.now.checked_add(rest));
        account.key.shards.iter().for_each(|shard| shard.retire(account.generation, &mut idle));
        let multiplexed = account.multiplexed.extract_if(.., |shared| {
            shared.condemned.get_or_insert(CloseReason::Retired);
            shared.is_idle()
        });
        idle.extend(multiplexed.map(|shared| shared.entry));
        for entry in idle {
            self.start_closing(call, key, entry, CloseReason::Retired, None);
        }
        self.settle(call, key);
    }

    pub(crate) fn suspend(&mut self, call: &mut Call<T>, key: usize, error: T::Error) {
        for index in self.keys[key].queue.iter(&self.waiters).collect::<Vec<_>>() {
            self.answer(call, index, State::Failed(error.clone()));
        }
        self.keys[key].suspension = Some(error);
        self.retire(call, key, Duration::ZERO);
    }

    pub(crate) fn resume(&mut self, call: &mut Call<T>, key: usize) {
        let account = &mut self.keys[key];
        if account.suspension.take().is_some() {
            self.forgive_server(self.server_of(key));
            self.settle(call, key);
        }
    }

    pub(crate) fn retire_server(&mut self, call: &mut Call<T>, server: usize) {
        for key in self.keys_of(server) {
            self.retire(call, key, Duration::ZERO);
        }
    }

    pub(crate) fn forgive(&mut self, call: &mut Call<T>, server: usize) {
        self.forgive_server(server);
        self.keys_of(server).into_iter().for_each(|key| self.forgive_key(call, key));
    }

    pub(super) fn forgive_key(&mut self, call: &mut Call<T>, key: usize) {
        self.forgive_server(self.server_of(key));
        let account = &mut self.keys[key];
        (account.back_off, account.last_error, account.rejected) =
            (BackOff::default(), None, false);
        self.settle(call, key);
    }

    fn forgive_server(&mut self, server: usize) {
        let account = &mut self.servers[server];
        (account.back_off, account.last_error) = (BackOff::default(), None);
    }

    pub(crate) fn keep_warm_only(&mut self, servers: &[usize]) {
        for (server, account) in self.servers.iter_mut().enumerate() {
            account.is_warm = servers.contains(&server);
        }
    }

    fn warm_minimum(&self, key: usize) -> u32 {
        let is_warm = self.servers[self.server_of(key)].is_warm && !self.is_winding_down;
        if is_warm { self.keys[key].warm } else { 0 }
    }

    fn close_stale(&mut self, call: &mut Call<T>, key: usize, is_retired: bool) {
        let (now, idle_timeout) = (call.now, self.settings.terms.idle_timeout);
        let mut surplus = self.keys[key].open.saturating_sub(self.warm_minimum(key));
        let account = &mut self.keys[key];
        let mut is_stale = |entry: &Entry<T::Connection>| {
            let is_timed_out =
                surplus > 0 && idle_timeout.is_some_and(|timeout| entry.idle_for(now) >= timeout);
            let is_stale =
                is_retired || is_timed_out || entry.has_expired(now, &self.signals.lifetime);
            surplus = surplus.saturating_sub(is_stale.into());
            is_stale
        };
        let mut stale = Vec::new();
        account.key.shards.iter().for_each(|shard| shard.take_all(&mut is_stale, &mut stale));
        let multiplexed = account
            .multiplexed
            .extract_if(.., |shared| shared.is_idle() && is_stale(&shared.entry));
        stale.extend(multiplexed.map(|shared| shared.entry));
        for entry in stale {
            let reason = match () {
                () if is_retired => CloseReason::Retired,
                () if entry.has_expired(now, &self.signals.lifetime) => CloseReason::MaxLifetime,
                () => CloseReason::IdleTimeout,
            };
            self.start_closing(call, key, entry, reason, None);
        }
    }

    /// Uses only room that nobody wants: after `settle`, a gate with room has no line.
    fn warm_up(&mut self, call: &mut Call<T>, key: usize) {
        loop {
            let account = &self.keys[key];
            let may_dial = account.share() < self.warm_minimum(key)
                && account.rests_until.is_none_or(|until| until <= call.now)
                && !account.rejected
                && !account.is_paused
                && account.suspension.is_none()
                && account.back_off.allows(account.claims(), call.now)
                && !self.is_backing_off(call.now, key)
                && self.gate(key, Limit::Dials).has_room()
                && self.full_scope(key).is_none();
            if !may_dial {
                return;
            }
            let worker = (key + account.share() as usize) % self.settings.workers;
            self.start_dial(call, key, worker, DialReason::WarmMinimum);
        }
    }

    pub(crate) fn wind_down(&mut self, call: &mut Call<T>) {
        self.is_winding_down = true;
        for key in self.key_ids() {
            while let Some(entry) = self.take_spare(call.now, key, None) {
                self.close_idle(call, key, entry, CloseReason::Retired);
            }
        }
    }

    /// Takes one from each key in turn, so that none loses all of its connections while others keep theirs.
    pub(crate) fn shed(&mut self, call: &mut Call<T>, count: usize) -> usize {
        let (mut keys, mut shed) = (self.key_ids(), 0);
        while shed < count && !keys.is_empty() {
            keys.retain(|&key| {
                let spare = if shed < count { self.take_spare(call.now, key, None) } else { None };
                let Some(entry) = spare else { return false };
                self.close_idle(call, key, entry, CloseReason::Shed);
                shed += 1;
                true
            });
        }
        shed
    }

    fn keys_of(&self, server: usize) -> Vec<usize> {
        self.key_ids().into_iter().filter(|&key| self.server_of(key) == server).collect()
    }
}
