//! What operators and other processes do to a pool that is in use.

use std::collections::BTreeSet;

use stillwell_pool::*;

use crate::world::Outcome::{Served, Waiting};
use crate::world::{TERMS, World, settings};

impl World {
    pub(crate) fn limit_key(&mut self, key: usize, budget: Budget) {
        self.keys[key].1.budget = budget;
        self.change(|world, call| {
            world.pool.set_key_limits(call, &world.keys[key].0, world.keys[key].1)
        });
    }

    pub(crate) fn limit_server(&mut self, server: usize, budget: Budget) {
        self.settings.servers[server] = budget;
        self.change(|world, call| world.pool.set_server_budget(call, server, budget));
    }

    pub(crate) fn limit_group(&mut self, group: usize, limit: u32) {
        self.groups[group].1 = limit;
        self.change(|world, call| world.pool.set_group_limit(call, &world.groups[group].0, limit));
    }

    pub(crate) fn limit_backend(&mut self, budget: Budget) {
        self.settings.terms.backend = budget;
        self.change(|world, call| world.pool.set_terms(call, world.settings.terms));
    }

    pub(crate) fn allow(&mut self, allowance: Option<u32>) {
        self.allowance = allowance;
        self.change(|world, call| match allowance {
            Some(allowance) => world.pool.share(call, |name, _| match name {
                BudgetName::Backend => allowance,
                _ => u32::MAX,
            }),
            None => world.pool.stop_sharing(call),
        });
    }

    pub(crate) fn pause(&mut self, keys: impl Into<BTreeSet<usize>>) {
        let keys = keys.into();
        (&keys - &self.paused).into_iter().for_each(|key| self.note_retirement(key));
        self.paused = keys.clone();
        self.call(0, |world, call| {
            world.pool.set_paused(call, move |key| keys.contains(key.identity()))
        });
    }

    fn change(&mut self, visit: impl FnOnce(&mut Self, &mut Call<crate::world::Numbers>)) {
        self.has_changed_limits = true;
        self.sockets.values_mut().for_each(|socket| socket.is_doubtful |= socket.capacity > 1);
        self.call(0, visit);
    }
}

/// Key 0 has `lent` connections of a backend's 4.
fn world(lent: usize) -> World {
    let terms = Terms { backend: Budget { connections: Some(4) }, ..TERMS };
    let mut world = World::new(Settings { terms, ..settings(2, 1) });
    world.add_key(0, KeyLimits::default());
    (0..lent).for_each(|_| _ = world.ask(0, 0, Want::ANY));
    world.finish_all();
    world
}

#[test]
fn a_lowered_limit_closes_the_idle_at_once_and_the_lent_as_they_come_back() {
    let mut world = world(4);
    world.release(0);
    world.limit_backend(Budget { connections: Some(2) });
    assert_eq!(world.sockets.len(), 3);
    world.release(1);
    world.release(2);
    assert_eq!((world.sockets.len(), &world.closes[..]), (2, &[CloseReason::OverLimit; 2][..]));
}

#[test]
fn a_raised_limit_serves_those_who_wait() {
    let mut world = world(5);
    assert!(matches!(world.outcomes[4], Waiting(..)));
    world.limit_backend(Budget { connections: Some(5) });
    world.finish_all();
    assert_eq!(world.outcomes[4], Served(Source::New));
}

#[test]
fn a_paused_key_keeps_its_waiters_and_serves_them_on_new_connections() {
    let mut world = world(2);
    world.release(0);
    world.pause([0]);
    let waiter = world.ask(0, 0, Want::ANY);
    world.release(1);
    world.finish_all();
    assert_eq!(world.outcomes[waiter], Waiting(Miss::NoneIdle, Wait::Paused));
    assert!(world.sockets.is_empty());
    world.pause([]);
    world.finish_all();
    assert_eq!(world.outcomes[waiter], Served(Source::New));
}

#[test]
fn a_process_needs_what_it_uses_and_what_it_would_dial() {
    let mut world = world(1);
    world.allow(Some(1));
    let needed = |world: &mut World, waiters| {
        (0..waiters).for_each(|_| _ = world.ask(0, 0, Want::ANY));
        let mut standings = Vec::new();
        world.call(0, |world, call| {
            world.pool.share(call, |_, standing| {
                standings.push(standing);
                1
            });
        });
        standings[0]
    };
    let standing = Standing { limit: Some(4), allowed: 1, used: 1, needed: 3 };
    assert_eq!(needed(&mut world, 2), standing);
    assert_eq!(needed(&mut world, 9), Standing { needed: 4, ..standing });
}

#[test]
fn a_group_that_is_made_while_budgets_are_shared_has_no_room_until_it_is_given_some() {
    let mut world = world(0);
    world.allow(Some(4));
    let group = world.add_group(GroupKind::Pool, 2);
    world.groups[group].1 = 0;
    let key = world.add_key_in(0, KeyLimits::default(), &[group]);
    world.ask(key, 0, Want::ANY);
    assert!(world.dials.is_empty());
    world.groups[group].1 = 2;
    world.allow(Some(4));
    assert_eq!(world.dials.len(), 1);
}

#[test]
fn a_pool_that_winds_down_keeps_nothing_warm() {
    let mut world = world(0);
    world.add_key(0, KeyLimits { warm: 2, ..KeyLimits::default() });
    world.call(0, |world, call| world.pool.sweep(call));
    world.finish_all();
    assert_eq!(world.sockets.len(), 2);
    world.call(0, |world, call| world.pool.wind_down(call));
    world.finish_all();
    world.call(0, |world, call| world.pool.sweep(call));
    assert!(world.sockets.is_empty() && world.dials.is_empty());
}

#[test]
fn resuming_one_key_dials_nothing_for_another_that_is_paused_in_the_same_step() {
    let mut world = world(0);
    world.add_key(0, KeyLimits::default());
    world.ask(1, 0, Want::ANY);
    world.finish_dial(0, Err(Fault::Unreachable));
    world.pause([0]);
    world.pause([1]);
    assert!(world.dials.is_empty());
}
