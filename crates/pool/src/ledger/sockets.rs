//! A connection's life in the books: dialled, lent and returned, closed.

use std::sync::Arc;
use std::time::Instant;

use super::Ledger;
use crate::back_off::BackOff;
use crate::gate::Limit;
use crate::lease::Entry;
use crate::multiplexed::Multiplexed;
use crate::queue::State;
use crate::{
    Action, Call, Cargo, CloseReason, Closed, Closing, Dial, DialReason, Fault, Key, Lease,
    Patience, Source, Want,
};

impl<T: Cargo> Ledger<T> {
    pub(super) fn start_dial(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        worker: usize,
        reason: DialReason,
    ) {
        self.count_dial(key, 1);
        self.count_socket(key, 1);
        self.count_kept(key, 1);
        self.publish_reachability(call.now, key);
        call.actions.push(Action::Dial(Dial {
            key: Arc::clone(&self.keys[key].key),
            worker,
            reason,
            generation: self.keys[key].generation,
        }));
    }

    /// Books a dial's success. The caller makes the entry available, and then calls `serve_first`.
    pub(crate) fn admit(
        &mut self,
        call: &Call<T>,
        dial: &Dial<T>,
        connection: impl FnOnce(u64) -> T::Connection,
    ) -> Box<Entry<T::Connection>> {
        self.count_dial(dial.key.id, -1);
        let (server, account) = (&mut self.servers[dial.key.server()], &mut self.keys[dial.key.id]);
        (server.back_off, server.last_error) = (BackOff::default(), None);
        (account.back_off, account.last_error, account.rejected) =
            (BackOff::default(), None, false);
        account.open += 1;
        account.capacity = 1;
        self.holders.insert(account.key.id);
        self.next_id += 1;
        Box::new(Entry {
            connection: connection(self.next_id),
            id: self.next_id,
            home: call.worker,
            owner: None,
            generation: dial.generation,
            served: 0,
            opened: call.now,
            luck: self.random.u8(..),
            idle_since: call.now,
        })
    }

    pub(crate) fn park(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        entry: Box<Entry<T::Connection>>,
    ) {
        if let Some((entry, reason)) = self.keys[key].key.shards[entry.home].park(entry) {
            self.start_closing(call, key, entry, reason, None);
        }
    }

    pub(crate) fn add_multiplexed(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        connection: Multiplexed<T::Connection>,
    ) {
        let account = &mut self.keys[key];
        if connection.entry.generation != account.generation {
            return self.start_closing(call, key, connection.entry, CloseReason::Retired, None);
        }
        account.capacity = connection.capacity().max(1);
        account.multiplexed.push(connection);
    }

    pub(crate) fn dial_failed(
        &mut self,
        call: &mut Call<T>,
        dial: Dial<T>,
        fault: Fault,
        error: T::Error,
    ) -> bool {
        let key = dial.key.id;
        self.count_dial(key, -1);
        self.count_socket(key, -1);
        self.count_kept(key, -1);
        let (server, account) = (&mut self.servers[dial.key.server()], &mut self.keys[key]);
        let mut affected = vec![key];
        let (back_off, last_error) = if fault == Fault::Unreachable {
            // Keys in line for a dial learn from this one, as they get none of their own for now.
            affected.extend(server.dials.line.iter().filter(|&&other| other != key));
            (&mut server.back_off, &mut server.last_error)
        } else {
            if fault == Fault::Rejected {
                (server.back_off, server.last_error, account.rejected) =
                    (BackOff::default(), None, true);
            }
            (&mut account.back_off, &mut account.last_error)
        };
        let is_first = last_error.replace(error.clone()).is_none();
        if let Some(until) = back_off.fail(call.now, fault != Fault::Exhausted, &mut self.random) {
            call.actions.push(Action::Remind(dial.key, until));
        }
        affected.iter().for_each(|&key| self.fail_waiters(call, key, fault, &error));
        affected.iter().for_each(|&key| self.settle(call, key));
        is_first
    }

    fn fail_waiters(&mut self, call: &mut Call<T>, key: usize, fault: Fault, error: &T::Error) {
        let account = &self.keys[key];
        let gives_up = |&index: &usize| match (fault, self.waiters[index].want.patience) {
            (Fault::Busy | Fault::Unreachable, Patience::WhileAdmitted) => account.open == 0,
            (Fault::Busy | Fault::Exhausted, _) | (Fault::Unreachable, Patience::UntilDeadline) => {
                false
            }
            (_, Patience::None) => true,
            (Fault::NoPort, _) => false,
            (Fault::Rejected, _) | (_, Patience::WhileConnected) => account.open == 0,
        };
        let failed: Vec<_> = account.queue.iter(&self.waiters).filter(gives_up).collect();
        failed.into_iter().for_each(|index| self.answer(call, index, State::Failed(error.clone())));
    }

    fn count_dial(&mut self, key: usize, change: i32) {
        self.keys[key].dials = self.keys[key].dials.strict_add_signed(change);
        self.count(key, [Limit::Dials], change);
    }

    /// Takes a lease back, and closes its connection if there is a `verdict`.
    pub(crate) fn end_lease(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        Lease { entry, source, .. }: Lease<T::Connection>,
        verdict: Option<CloseReason>,
    ) {
        if source == Source::Multiplexed {
            self.end_multiplexed_lease(call, key, &entry, verdict);
        } else if let Some(reason) = verdict {
            self.start_closing(call, key, entry, reason, None);
        } else {
            let opened = entry.opened;
            self.park(call, key, entry);
            self.share_fairly(call, key, opened);
        }
        self.settle(call, key);
    }

    fn end_multiplexed_lease(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        copy: &Entry<T::Connection>,
        verdict: Option<CloseReason>,
    ) {
        // A busy connection of this kind may never fall idle by itself, so it drains for a rival.
        let is_draining =
            self.keys[key].multiplexed.iter().any(|shared| shared.condemned.is_some());
        let yields = !is_draining && self.rival(call.now, key, copy.opened).is_some();
        self.change_multiplexed(call, key, copy.id, |shared| {
            shared.take_back(copy);
            shared.condemned =
                shared.condemned.or(verdict).or(yields.then_some(CloseReason::MakeRoom));
        });
    }

    pub(crate) fn condemn(&mut self, call: &mut Call<T>, key: usize, id: u64, reason: CloseReason) {
        self.change_multiplexed(call, key, id, |shared| {
            shared.condemned.get_or_insert(reason);
        });
        self.settle(call, key);
    }

    /// Closes the connection `id` if `change` leaves it condemned and idle.
    fn change_multiplexed(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        id: u64,
        change: impl FnOnce(&mut Multiplexed<T::Connection>),
    ) {
        let connections = &mut self.keys[key].multiplexed;
        let Some(index) = connections.iter().position(|shared| shared.entry.id == id) else {
            return;
        };
        let shared = &mut connections[index];
        change(shared);
        if let Some(reason) = shared.condemned
            && shared.is_idle()
        {
            let entry = connections.remove(index).entry;
            self.start_closing(call, key, entry, reason, None);
        }
    }

    /// Looks again at a key whose shards or back-off have changed without the ledger.
    pub(crate) fn revisit(&mut self, call: &mut Call<T>, key: &Key<T>) {
        self.settle(call, key.id);
    }

    /// Closes a connection that the caller has taken out of its shard.
    pub(crate) fn close_idle(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        entry: Box<Entry<T::Connection>>,
        reason: CloseReason,
    ) {
        self.start_closing(call, key, entry, reason, None);
        self.settle(call, key);
    }

    pub(super) fn has_spare(&self, key: usize) -> bool {
        let account = &self.keys[key];
        account.key.idle() > 0 || account.multiplexed.iter().any(Multiplexed::is_idle)
    }

    pub(super) fn take_spare(
        &mut self,
        now: Instant,
        key: usize,
        wanted: Option<&Want>,
    ) -> Option<Box<Entry<T::Connection>>> {
        let account = &mut self.keys[key];
        account.key.take_spare(wanted, now).or_else(|| {
            let index = account.multiplexed.iter().position(Multiplexed::is_idle)?;
            Some(account.multiplexed.remove(index).entry)
        })
    }

    pub(super) fn start_closing(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        entry: Box<Entry<T::Connection>>,
        reason: CloseReason,
        heir: Option<usize>,
    ) {
        self.keys[key].open -= 1;
        if self.keys[key].open == 0 {
            self.holders.remove(&key);
        }
        self.count_kept(key, -1);
        call.actions.push(Action::Close(Closing { entry, reason, receipt: Closed { key, heir } }));
    }

    pub(crate) fn closed(&mut self, call: &mut Call<T>, Closed { key, heir }: Closed) {
        self.count_socket(key, -1);
        if let Some(heir) = heir {
            self.count_promise(heir, key, -1);
            self.serve_first(call, heir);
        }
        self.settle(call, key);
    }
}
