//! Who gets a connection next, and when one is dialled or closed for a waiter.

use std::time::{Duration, Instant};

use super::Ledger;
use crate::gate::{Limit, Scope};
use crate::lease::Entry;
use crate::queue::{State, Waiter};
use crate::triage::Pick;
use crate::{Call, Cargo, CloseReason, DialReason, Reach, Wait, Want};

/// When a budget doesn't divide evenly among its keys, the odd connection changes keys this often.
/// Changing costs a new connection, so it can't happen after every exchange.
const TURN: Duration = Duration::from_millis(100);

/// With more idle connections than this, and than are busy, a dial replaces one of them.
const IDLE_TOLERATED: usize = 32;

/// A key that has been called to the front of a line.
#[derive(Clone, Copy)]
struct Turn {
    limit: Limit,
    /// The key whose event made the turn possible, and which may have a connection to spare.
    giver: usize,
}

enum Step {
    /// One waiter was served, or one more connection is on its way.
    Progress,
    Blocked(Limit),
    /// There is nothing to do until something happens to this very key.
    Done,
}

impl<T: Cargo> Ledger<T> {
    /// Does everything that an event on `key` has made possible. Those in line go before the key itself.
    pub(super) fn settle(&mut self, call: &mut Call<T>, key: usize) {
        if self.is_trimming {
            self.trim(call, key);
        }
        let wide_first = self.shared_scopes(key).rev();
        for limit in wide_first.map(Limit::Sockets) {
            self.move_line(call, Turn { limit, giver: key });
        }
        self.move_line(call, Turn { limit: Limit::Dials, giver: key });
        self.advance(call, key);
        if self.starving > 0 {
            self.give_away_idle(call, key);
        }
        self.signals.starved.set(self.starving > 0 || self.is_trimming);
        self.publish_reachability(call.now, key);
    }

    /// Like [`Self::settle`], when room was reserved for `key`, which therefore goes first.
    pub(crate) fn serve_first(&mut self, call: &mut Call<T>, key: usize) {
        self.step(call, key, None);
        self.settle(call, key);
    }

    /// Before `key` reuses a connection that it has freed, lets a poorer key have the room instead.
    pub(super) fn share_fairly(&mut self, call: &mut Call<T>, key: usize, opened: Instant) {
        if let Some((limit, rival)) = self.rival(call.now, key, opened) {
            self.take_turn(call, rival, Turn { limit, giver: key });
        }
    }

    /// A starving key with a better right than `key` to the room of a connection opened at `opened`.
    pub(super) fn rival(
        &self,
        now: Instant,
        key: usize,
        opened: Instant,
    ) -> Option<(Limit, usize)> {
        if self.starving == 0 {
            return None;
        }
        let margin = if now.saturating_duration_since(opened) < TURN { 1 } else { 0 };
        self.shared_scopes(key).map(Limit::Sockets).find_map(|limit| {
            let rival = self.next_in_line(key, limit)?;
            (self.keys[rival].share() + margin < self.keys[key].share()).then_some((limit, rival))
        })
    }

    fn move_line(&mut self, call: &mut Call<T>, turn: Turn) {
        while let Some(next) = self.next_if_open(call.now, turn) {
            self.take_turn(call, next, turn);
        }
    }

    /// Whatever `key` has left idle is of no use to its own waiters, so starving keys get the room.
    fn give_away_idle(&mut self, call: &mut Call<T>, key: usize) {
        for limit in self.shared_scopes(key).map(Limit::Sockets) {
            while self.has_spare(key)
                && let Some(next) = self.next_in_line(key, limit)
            {
                self.take_turn(call, next, Turn { limit, giver: key });
            }
        }
    }

    /// Gives `key` one step. If others are waiting for the same gate, its next step comes after theirs.
    fn take_turn(&mut self, call: &mut Call<T>, key: usize, turn: Turn) {
        self.stand(key, None);
        match self.step(call, key, Some(turn)) {
            Step::Progress if self.next_if_open(call.now, turn).is_some() => {
                self.stand(key, Some(turn.limit))
            }
            _ => self.advance(call, key),
        }
    }

    /// Takes `key` as far as it can go, and stands it in the line of whatever stops it.
    fn advance(&mut self, call: &mut Call<T>, key: usize) {
        let obstacle = loop {
            match self.step(call, key, None) {
                Step::Progress => {}
                Step::Blocked(limit) => break Some(limit),
                Step::Done => break None,
            }
        };
        self.stand(key, obstacle);
        let account = &self.keys[key];
        let is_quiet = account.queue.is_empty() && account.multiplexed.is_empty();
        account.key.summons.set(!is_quiet || account.is_paused);
    }

    fn step(&mut self, call: &mut Call<T>, key: usize, turn: Option<Turn>) -> Step {
        let account = &self.keys[key];
        if account.queue.is_empty()
            || account.is_paused
            || self.servers[account.key.server()].is_lobby
        {
            return Step::Done;
        }
        let covered = account.claims() as usize * account.capacity as usize;
        let (mut unserved, mut claimed) = (0, None);
        for (lane, head) in account.queue.heads(&self.waiters) {
            if self.lend(call, key, head) {
                return Step::Progress;
            }
            // Claiming before a younger lane is served lets an older waiter replace an idle
            // connection that it can't use, rather than watch it pass by for ever.
            unserved += self.keys[key].queue.lane_len(lane);
            if unserved > covered && claimed.is_none() {
                match self.claim(call, head, turn) {
                    Step::Progress => return Step::Progress,
                    stopped => claimed = Some(stopped),
                }
            }
        }
        claimed.unwrap_or(Step::Done)
    }

    /// Serves `head`, or a waiter nearly as old on the calling worker, if a connection suits it.
    /// Under overload it may serve the newest of that lane instead.
    fn lend(&mut self, call: &mut Call<T>, key: usize, head: usize) -> bool {
        let account = &mut self.keys[key];
        let newest = account.queue.newest(&self.waiters, head);
        let pick =
            account.triage.pick(call.now, self.waiters[head].since, self.waiters[newest].since);
        let favourite = match pick {
            Pick::Newest => newest,
            _ => account.queue.prefer_local(&self.waiters, head, call.worker),
        };
        let candidates = [Some(favourite), (head != favourite).then_some(head)];
        let found = candidates.into_iter().flatten().find_map(|index| {
            let (want, worker) = (&self.waiters[index].want, self.waiters[index].worker);
            let lease = (account.key.take_private(want, worker))
                .or_else(|| account.multiplexed.iter_mut().find_map(|shared| shared.lend()))
                .or_else(|| account.key.take(want, worker, call.now))?;
            Some((index, lease))
        });
        let Some((index, mut lease)) = found else { return false };
        let pick = if index == favourite { pick } else { Pick::InOrder };
        let (since, is_last) = (self.waiters[index].since, account.queue.len() == 1);
        lease.turn = account.triage.grant(call.now, pick, since, is_last);
        self.answer(call, index, State::Granted(lease));
        true
    }

    /// Gets one more connection on its way to `waiter`: dials it, or closes another to make room.
    fn claim(&mut self, call: &mut Call<T>, waiter: usize, turn: Option<Turn>) -> Step {
        let Waiter { key, worker, want, .. } = self.waiters[waiter];
        let account = &self.keys[key];
        if !account.back_off.allows(account.claims(), call.now) {
            return Step::Done;
        }
        if self.is_backing_off(call.now, key) {
            return Step::Blocked(Limit::Dials);
        }
        if let Some(scope) = self.full_scope(key) {
            let own = self.take_spare(call.now, key, Some(&want)).map(|entry| (key, entry));
            let Some((giver, entry)) = own.or_else(|| self.find_spare(call.now, key, scope, turn))
            else {
                return Step::Blocked(Limit::Sockets(scope));
            };
            self.count_promise(key, giver, 1);
            self.start_closing(call, giver, entry, CloseReason::MakeRoom, Some(key));
        } else if self.gate(key, Limit::Dials).has_room() {
            self.close_surplus(call, key, &want);
            self.start_dial(call, key, worker, DialReason::Demand);
        } else {
            return Step::Blocked(Limit::Dials);
        }
        Step::Progress
    }

    /// Clients that take only new connections would otherwise leave one more idle with each request,
    /// until the server or the local ports ran out.
    fn close_surplus(&mut self, call: &mut Call<T>, key: usize, want: &Want) {
        let account = &self.keys[key];
        let idle = account.key.shared_idle();
        let busy = (account.open as usize).saturating_sub(idle);
        if idle > busy.max(IDLE_TOLERATED).max(account.warm as usize)
            && let Some(entry) = account.key.take_spare(Some(want), call.now)
        {
            self.start_closing(call, key, entry, CloseReason::Surplus, None);
        }
    }

    /// Another key's idle connection, whose closing makes room for `key` in the full budget of `scope`.
    fn find_spare(
        &mut self,
        now: Instant,
        key: usize,
        scope: Scope,
        turn: Option<Turn>,
    ) -> Option<(usize, Box<Entry<T::Connection>>)> {
        let limit = Limit::Sockets(scope);
        let turn = turn.filter(|turn| turn.limit == limit);
        // While keys stand in line, whatever falls idle is given to them: there is nothing to find.
        if scope == Scope::Key || turn.is_none() && !self.gate(key, limit).line.is_empty() {
            return None;
        }
        self.signals.starved.raise();
        let start = turn.map_or(self.last_giver + 1, |turn| turn.giver);
        for mut rest in [start..usize::MAX, 0..start] {
            while let Some(&giver) = self.holders.range(rest.clone()).next() {
                if giver != key
                    && self.shares(key, giver, scope)
                    && let Some(entry) = self.take_spare(now, giver, None)
                {
                    self.last_giver = giver;
                    return Some((giver, entry));
                }
                rest.start = giver + 1;
            }
        }
        None
    }

    fn next_if_open(&self, now: Instant, Turn { limit, giver }: Turn) -> Option<usize> {
        let gate = self.gate(giver, limit);
        let is_open = !gate.line.is_empty() && gate.has_room();
        if is_open && (limit != Limit::Dials || !self.is_backing_off(now, giver)) {
            self.next_in_line(giver, limit)
        } else {
            None
        }
    }

    /// The first in line; for sockets, which are held for long, the first of those with the fewest.
    fn next_in_line(&self, key: usize, limit: Limit) -> Option<usize> {
        let mut line = self.gate(key, limit).line.iter().copied();
        if !limit.starves() {
            return line.next();
        }
        let share = |&key: &usize| self.keys[key].share();
        line.clone().find(|key| share(key) == 0).or_else(|| line.min_by_key(share))
    }

    /// Moves `key` to the back of another line. It keeps its place in the one that it is in.
    pub(super) fn stand(&mut self, key: usize, line: Option<Limit>) {
        let left = std::mem::replace(&mut self.keys[key].line, line);
        if left == line {
            return;
        }
        if let Some(limit) = left {
            let line = &mut self.gate_mut(key, limit).line;
            line.iter().position(|&other| other == key).and_then(|place| line.remove(place));
            self.starving -= usize::from(limit.starves());
        }
        if let Some(limit) = line {
            self.gate_mut(key, limit).line.push_back(key);
            self.starving += usize::from(limit.starves());
        }
    }

    /// What the last of `key`'s waiters is waiting for.
    pub(super) fn obstacle(&self, now: Instant, key: usize) -> Wait {
        let account = &self.keys[key];
        match account.line {
            _ if account.is_paused => Wait::Paused,
            Some(Limit::Dials) if self.is_backing_off(now, key) => Wait::BackOff,
            Some(limit) => limit.into(),
            None if self.servers[account.key.server()].is_lobby => Wait::NoServer,
            None if account.back_off.is_failing() => Wait::BackOff,
            None => Wait::Connecting,
        }
    }

    pub(super) fn is_backing_off(&self, now: Instant, key: usize) -> bool {
        let server = &self.servers[self.server_of(key)];
        !server.back_off.allows(server.dials.used, now)
    }

    pub(super) fn publish_reachability(&self, now: Instant, key: usize) {
        let server = &self.servers[self.server_of(key)];
        server.reach.set(match server.back_off.is_failing() {
            false => Reach::Good,
            true if self.is_backing_off(now, key) => Reach::Shunned,
            true => Reach::Doubtful,
        });
    }
}
