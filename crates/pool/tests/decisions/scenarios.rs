//! One rule at a time.

use std::sync::Arc;
use std::time::Duration;

use stillwell_pool::*;

use crate::invariants::LOCAL_PREFERENCE;
use crate::world::Outcome::{Failed, Served, TimedOut, Waiting};
use crate::world::{TERMS, World, settings};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn connections(limit: u32) -> Budget {
    Budget { connections: Some(limit) }
}

/// Four workers and one server, with key 0.
fn world(budget: Budget) -> World {
    let mut world = World::new(settings(4, 1));
    world.add_key(0, KeyLimits { budget, warm: 0 });
    world
}

/// Keys 0 and 1 share `backend`.
fn two_keys(backend: Budget) -> World {
    let mut world = World::new(Settings { terms: Terms { backend, ..TERMS }, ..settings(1, 1) });
    world.add_key(0, KeyLimits::default());
    world.add_key(0, KeyLimits::default());
    world
}

impl World {
    /// Asks, and lets whatever that starts come to an end.
    fn take(&mut self, key: usize, worker: usize, want: Want) -> usize {
        let number = self.ask(key, worker, want);
        self.finish_all();
        number
    }

    /// One whole exchange on key 0, and where its connection came from.
    fn exchange(&mut self, worker: usize, want: Want) -> Source {
        let number = self.take(0, worker, want);
        let source = self.leases[&number].1.source();
        self.release(number);
        source
    }

    fn sweep(&mut self) {
        self.call(0, |world, call| world.pool.sweep(call));
        self.finish_all();
    }

    /// Ends the oldest lease and asks again for its key, `times` over. Returns each key's leases.
    fn churn(&mut self, times: usize) -> [usize; 2] {
        let mut served = [0, 0];
        for _ in 0..times {
            let request = self.leases.values().next().unwrap().0;
            served[request.key] += 1;
            self.pass(MILLISECOND);
            self.release(request.number);
            self.take(request.key, 0, Want::ANY);
        }
        served
    }
}

#[test]
fn a_connection_is_idle_after_one_use_safe_after_two_and_found_from_any_worker() {
    let mut world = world(Budget::default());
    let sources = [0, 0, 0, 3, 3].map(|worker| world.exchange(worker, Want::ANY));
    assert_eq!(
        sources,
        [Source::New, Source::OwnIdle, Source::OwnSafe, Source::Sibling, Source::OwnSafe]
    );
}

#[test]
fn a_search_that_prefers_idle_goes_on_to_a_siblings_safe_list() {
    let mut world = world(Budget::default());
    world.exchange(2, Want::ANY);
    world.exchange(2, Want::ANY);
    assert_eq!(world.exchange(0, Want { prefer: Prefer::Idle, ..Want::ANY }), Source::Sibling);
}

#[test]
fn a_miss_says_why_the_idle_connection_would_not_do() {
    for (accept, miss) in [
        (Accept::Fresh, Miss::NoneNew),
        (Accept::Safe, Miss::NoneSafe),
        (Accept::Recent(SECOND), Miss::NoneRecent),
    ] {
        let mut world = world(Budget::default());
        world.exchange(0, Want::ANY);
        world.pass(2 * SECOND);
        let number = world.ask(0, 1, Want { accept, ..Want::ANY });
        assert_eq!(world.outcomes[number], Waiting(miss, Wait::Connecting));
    }
}

#[test]
fn a_waiter_takes_a_freed_connection_that_beats_its_dial() {
    let mut world = world(Budget::default());
    let holder = world.take(0, 0, Want::ANY);
    let waiter = world.ask(0, 1, Want::ANY);
    world.release(holder);
    assert_eq!(world.outcomes[waiter], Served(Source::Sibling));
    world.finish_all();
    assert_eq!(world.pool.census(), Census { busy: 1, idle: 1, ..Census::default() });
}

#[test]
fn a_local_waiter_goes_first_only_while_the_oldest_is_not_much_older() {
    for (gap, local_wins) in [(LOCAL_PREFERENCE - MILLISECOND, true), (LOCAL_PREFERENCE, false)] {
        let mut world = world(connections(1));
        let holder = world.take(0, 0, Want::ANY);
        let remote = world.ask(0, 1, Want::ANY);
        world.pass(gap);
        let local = world.ask(0, 0, Want::ANY);
        world.release(holder);
        assert!(world.leases.contains_key(if local_wins { &local } else { &remote }));
    }
}

#[test]
fn a_waiter_that_left_is_passed_over_and_one_that_stayed_too_long_is_told_why() {
    let mut world = world(connections(1));
    let [holder, leaver, next, last] = [(); 4].map(|()| world.take(0, 0, Want::ANY));
    world.leave(leaver);
    world.release(holder);
    world.pass(world.settings.terms.queue_timeout);
    assert_eq!(world.outcomes[next], Served(Source::OwnIdle));
    assert_eq!(world.outcomes[last], TimedOut(Wait::PoolConnectionLimit, None));
}

#[test]
fn another_keys_idle_connection_is_closed_before_the_waiters_is_dialled() {
    let mut world = two_keys(connections(1));
    world.exchange(0, Want::ANY);
    let waiter = world.ask(1, 0, Want::ANY);
    assert_eq!((&world.closes[..], world.dials.len()), (&[CloseReason::MakeRoom][..], 0));
    world.finish_all();
    assert_eq!(world.outcomes[waiter], Served(Source::New));
}

#[test]
fn a_waiter_for_a_new_connection_is_not_starved_by_those_who_take_any() {
    let mut world = world(connections(1));
    let holder = world.take(0, 0, Want::ANY);
    let choosy = world.ask(0, 0, Want { accept: Accept::Fresh, ..Want::ANY });
    world.pass(MILLISECOND);
    world.ask(0, 0, Want::ANY);
    world.release(holder);
    world.finish_all();
    assert_eq!(world.outcomes[choosy], Served(Source::New));
}

#[test]
fn clients_that_take_only_new_connections_do_not_pile_them_up() {
    let mut world = world(Budget::default());
    for _ in 0..100 {
        world.exchange(0, Want { accept: Accept::Fresh, ..Want::ANY });
    }
    assert_eq!((world.sockets.len(), &world.closes[..]), (33, &[CloseReason::Surplus; 67][..]));
}

#[test]
fn a_greedy_key_gives_up_half_of_a_shared_budget_and_no_more_is_closed() {
    let mut world = two_keys(connections(4));
    for _ in 0..50 {
        world.take(0, 0, Want::ANY);
    }
    for _ in 0..5 {
        world.take(1, 0, Want::ANY);
    }
    world.churn(200);
    assert_eq!([0, 1].map(|key| world.pool.census_of(&world.keys[key].0).busy), [2, 2]);
    assert_eq!(world.closes, [CloseReason::MakeRoom; 2]);
}

#[test]
fn keys_take_turns_at_one_connection_without_reconnecting_for_every_exchange() {
    let mut world = two_keys(connections(1));
    for _ in 0..50 {
        world.take(0, 0, Want::ANY);
    }
    for _ in 0..2 {
        world.take(1, 0, Want::ANY);
    }
    assert_eq!(world.churn(1000), [500, 500]);
    assert_eq!(world.closes.len(), 10);
}

#[test]
fn a_multiplexed_connection_serves_up_to_its_capacity_on_any_worker() {
    let mut world = world(Budget::default());
    world.ask(0, 0, Want::ANY);
    world.finish_dial(0, Ok(3));
    let outcomes = [1, 2, 3, 0, 1]
        .map(|worker| world.ask(0, worker, Want::ANY))
        .map(|number| world.outcomes[number]);
    assert_eq!(outcomes[..2], [Served(Source::Multiplexed); 2]);
    assert_eq!(outcomes[2..], [Waiting(Miss::NoneIdle, Wait::Connecting); 3]);
    assert_eq!(world.dials.len(), 1);
}

#[test]
fn a_private_connection_serves_its_owner_alone_and_goes_with_it() {
    let mut world = world(Budget::default());
    let alice = Want { owner: Some(7), ..Want::ANY };
    let sources = [alice, Want::ANY, alice].map(|want| world.exchange(0, want));
    assert_eq!(sources, [Source::New, Source::New, Source::Private]);
    world.call(0, |world, call| world.pool.forget_owner(call, &world.keys[0].0, 7));
    assert_eq!(world.closes, [CloseReason::OwnerGone]);
}

#[test]
fn dials_to_a_dead_server_go_one_at_a_time_with_growing_pauses() {
    let mut world = world(Budget::default());
    for _ in 0..20 {
        world.ask(0, 0, Want::ANY);
    }
    assert_eq!(world.dials.len(), 8);
    (0..8).for_each(|_| world.finish_dial(0, Err(Fault::Unreachable)));
    for longest in [20, 40, 80, 160, 320, 640, 1000, 1000].map(Duration::from_millis) {
        world.pass(longest * 79 / 100);
        assert_eq!(world.dials.len(), 0);
        world.pass(longest * 21 / 100);
        assert_eq!(world.dials.len(), 1);
        world.finish_dial(0, Err(Fault::Unreachable));
    }
    world.pass(SECOND);
    world.finish_dial(0, Ok(1));
    assert_eq!(world.dials.len(), 8);
}

#[test]
fn the_pause_does_not_grow_while_only_descriptors_are_short() {
    let mut world = world(Budget::default());
    world.ask(0, 0, Want::ANY);
    for _ in 0..10 {
        world.finish_dial(0, Err(Fault::Exhausted));
        world.pass(20 * MILLISECOND);
        assert_eq!(world.dials.len(), 1);
    }
}

#[test]
fn patience_decides_who_outlasts_a_failed_dial() {
    let patiences = [Patience::None, Patience::WhileConnected, Patience::UntilDeadline];
    for (fault, is_connected, failed) in [
        (Fault::Unreachable, true, [true, false, false]),
        (Fault::Unreachable, false, [true, true, false]),
        (Fault::Rejected, true, [true, false, false]),
        (Fault::Rejected, false, [true, true, true]),
        (Fault::Busy, false, [false, false, false]),
    ] {
        let mut world = world(Budget::default());
        is_connected.then(|| world.take(0, 0, Want::ANY));
        let waiters = patiences.map(|patience| world.ask(0, 0, Want { patience, ..Want::ANY }));
        world.finish_dial(0, Err(fault));
        assert_eq!(
            waiters.map(|number| world.outcomes[number] == Failed(fault)),
            failed,
            "{fault:?}"
        );
    }
}

#[test]
fn an_unreachable_server_is_shunned_until_a_dial_is_due() {
    let mut world = World::new(settings(1, 3));
    world.add_key(1, KeyLimits::default());
    let reach = |world: &World| world.keys[0].0.reach();
    world.ask(0, 0, Want { patience: Patience::None, ..Want::ANY });
    world.finish_dial(0, Err(Fault::Unreachable));
    assert_eq!(reach(&world), stillwell_pool::Reach::Shunned);
    world.pass(SECOND);
    assert_eq!(reach(&world), stillwell_pool::Reach::Doubtful);
}

#[test]
fn the_warm_minimum_is_dialled_and_outlasts_the_idle_timeout() {
    let mut world = World::new(Settings {
        terms: Terms { idle_timeout: Some(SECOND), ..TERMS },
        ..settings(2, 1)
    });
    world.add_key(0, KeyLimits { warm: 2, ..KeyLimits::default() });
    world.sweep();
    assert_eq!(world.pool.census().idle, 2);
    [(); 5]
        .map(|()| world.take(0, 0, Want::ANY))
        .into_iter()
        .for_each(|number| world.release(number));
    world.pass(SECOND);
    world.sweep();
    assert_eq!(
        (world.pool.census().idle, &world.closes[..]),
        (2, &[CloseReason::IdleTimeout; 3][..])
    );
}

#[test]
fn connections_dialled_together_end_apart_and_within_their_lifetime() {
    let mut world = World::new(Settings {
        terms: Terms { max_lifetime: Some(100 * SECOND), ..TERMS },
        ..settings(1, 1)
    });
    world.add_key(0, KeyLimits::default());
    [(); 40]
        .map(|()| world.take(0, 0, Want::ANY))
        .into_iter()
        .for_each(|number| world.release(number));
    let left = [79, 11, 10].map(|seconds| {
        world.pass(seconds * SECOND);
        world.sweep();
        world.sockets.len()
    });
    assert!(matches!(left, [40, 10..30, 0]), "{left:?}");
    assert_eq!(world.closes, [CloseReason::MaxLifetime; 40]);
}

#[test]
fn a_key_that_nobody_holds_is_emptied_and_forgotten() {
    let mut world = world(Budget::default());
    world.exchange(0, Want::ANY);
    let other = world.pool.add_key(0, 0, KeyLimits::default());
    let dropped = Arc::downgrade(&std::mem::replace(&mut world.keys[0].0, other));
    world.sweep();
    world.sweep();
    assert_eq!((world.closes, dropped.strong_count()), (vec![CloseReason::Retired], 0));
}

#[test]
fn retired_connections_close_when_idle_and_the_warm_minimum_rests() {
    let mut world = World::new(settings(2, 1));
    world.add_key(0, KeyLimits { warm: 2, ..KeyLimits::default() });
    world.sweep();
    let lent = world.take(0, 1, Want::ANY);
    world.retire(0, SECOND);
    assert_eq!(world.closes, [CloseReason::Retired]);
    world.release(lent);
    world.sweep();
    assert_eq!((world.sockets.len(), &world.closes[..]), (0, &[CloseReason::Retired; 2][..]));
    world.pass(SECOND);
    world.sweep();
    assert_eq!(world.pool.census().idle, 2);
}

#[test]
fn only_the_chosen_server_is_kept_warm() {
    let mut world = World::new(settings(1, 2));
    let keys =
        [0, 1].map(|server| world.add_key(server, KeyLimits { warm: 2, ..KeyLimits::default() }));
    world.pool.keep_warm_only(&[1]);
    world.sweep();
    assert_eq!(keys.map(|key| world.pool.census_of(&world.keys[key].0).idle), [0, 2]);
}

#[test]
fn a_key_in_two_full_groups_gets_room_in_both() {
    let mut world = World::new(settings(1, 1));
    let groups = [GroupKind::Database, GroupKind::User].map(|kind| world.add_group(kind, 1));
    for groups in [&groups[..1], &groups[1..], &[], &groups] {
        let key = world.add_key_in(0, KeyLimits::default(), groups);
        let lease = world.take(key, 0, Want::ANY);
        world.release(lease);
    }
    assert_eq!((world.sockets.len(), &world.closes[..]), (2, &[CloseReason::MakeRoom; 2][..]));
}
