//! Random pools under random events. `STILLWELL_SEEDS=first..end` picks other seeds than the usual.

use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use fastrand::Rng;
use stillwell_pool::*;

use crate::world::{Outcome, World, settings};

const STEPS: usize = 400;

#[test]
fn every_promise_holds_after_every_step() {
    for seed in seeds() {
        assert!(catch_unwind(|| simulate(&mut Rng::with_seed(seed))).is_ok(), "seed {seed} failed");
    }
}

pub(crate) fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("STILLWELL_SEEDS") else { return 0..500 };
    let (first, end) = text.split_once("..").expect("STILLWELL_SEEDS is first..end");
    first.parse().unwrap()..end.parse().unwrap()
}

fn simulate(random: &mut Rng) {
    let mut world = random_world(random);
    let capacities: Vec<u32> =
        world.keys.iter().map(|_| if random.u8(..4) == 0 { random.u32(2..5) } else { 1 }).collect();
    let dials_fail = random.bool();
    let is_operated = random.bool();
    for _ in 0..STEPS {
        step(&mut world, random, &capacities, dials_fail);
        if is_operated && random.u8(..20) == 0 {
            operate(&mut world, random);
        }
    }
    world.allow(None);
    world.pause([]);
    drain(&mut world);
}

fn random_world(random: &mut Rng) -> World {
    let budget = |random: &mut Rng, most| Budget {
        connections: random.bool().then(|| random.u32(1..=most)),
    };
    let timeout =
        |random: &mut Rng| random.bool().then(|| Duration::from_millis(random.u64(50..3000)));
    let mut world = World::new(Settings {
        servers: (0..random.usize(1..4)).map(|_| budget(random, 6)).collect(),
        terms: Terms {
            backend: budget(random, 10),
            max_dials: random.u32(1..5),
            queue_timeout: Duration::from_secs(random.u64(3..20)),
            idle_timeout: timeout(random),
            max_lifetime: timeout(random),
        },
        ..settings(random.usize(1..5), 0)
    });
    let kinds = [GroupKind::Pool, GroupKind::Database, GroupKind::User].map(|kind| {
        (0..random.usize(..3)).map(|_| world.add_group(kind, random.u32(1..5))).collect::<Vec<_>>()
    });
    for _ in 0..random.usize(1..7) {
        let limits =
            KeyLimits { budget: budget(random, 4), warm: random.u32(..6).saturating_sub(3) };
        let groups = kinds.iter().filter_map(|groups| groups.get(random.usize(..=groups.len())));
        let groups: Vec<_> = groups.copied().collect();
        world.add_key_in(random.usize(..world.settings.servers.len()), limits, &groups);
    }
    world
}

fn step(world: &mut World, random: &mut Rng, capacities: &[u32], dials_fail: bool) {
    let lease = random.choice(world.leases.keys().copied());
    let waiter = random.choice(world.waiters().map(|waiter| waiter.number).collect::<Vec<_>>());
    let (key, worker) = (random.usize(..world.keys.len()), random.usize(..world.settings.workers));
    match (random.u8(..100), lease, waiter) {
        (..26, ..) => _ = world.ask(key, worker, random_want(world, random, worker)),
        (26..48, Some(lease), _) => world.release(lease),
        (48..50, Some(lease), _) => world.put_back(lease),
        (50..54, Some(lease), _) => world.discard(lease),
        (54..57, _, Some(waiter)) => world.leave(waiter),
        (57..72, ..) if !world.dials.is_empty() => {
            let index = random.usize(..world.dials.len());
            let fault = random.choice([
                Fault::Unreachable,
                Fault::Busy,
                Fault::Exhausted,
                Fault::NoPort,
                Fault::Rejected,
            ]);
            let capacity = capacities[*world.dials[index].key.identity()];
            world.finish_dial(
                index,
                fault.filter(|_| dials_fail && random.u8(..4) == 0).map_or(Ok(capacity), Err),
            );
        }
        (72..85, ..) if !world.closing.is_empty() => {
            world.finish_close(random.usize(..world.closing.len()))
        }
        (85, ..) => world.retire(key, Duration::from_millis(random.u64(..100))),
        (86, ..) if random.bool() => world.suspend(key),
        (86..89, ..) if world.suspended.contains(&key) => world.resume(key),
        (86..93, ..) => world.pass(Duration::from_micros(1 << random.u32(8..22))),
        (93..96, ..) => world.call(worker, |world, call| world.pool.sweep(call)),
        (96, ..) => world.call(worker, |world, call| assert!(world.pool.shed(call, 2) <= 2)),
        (97, ..) => world.call(worker, |world, call| {
            world.pool.forget_owner(call, &world.keys[key].0, worker as u64)
        }),
        (98.., ..) => {
            let Some((&id, socket)) = random.choice(&world.sockets) else { return };
            let key = socket.key;
            world.call(socket.worker, |world, call| {
                world.pool.inspect(call, &world.keys[key].0, id, |_, _| {
                    Some(CloseReason::ClosedWhileIdle)
                });
            });
        }
        _ => {}
    }
}

fn operate(world: &mut World, random: &mut Rng) {
    let (key, limit) = (random.usize(..world.keys.len()), random.u32(1..6));
    let budget = Budget { connections: (random.u8(..4) > 0).then_some(limit) };
    match random.u8(..7) {
        0 => world.limit_key(key, budget),
        1 => world.limit_server(random.usize(..world.settings.servers.len()), budget),
        2 if !world.groups.is_empty() => {
            world.limit_group(random.usize(..world.groups.len()), limit)
        }
        3 => world.limit_backend(budget),
        4 => world.allow(budget.connections.map(|limit| limit - 1)),
        5 => world.pause([key]),
        _ => world.pause([]),
    }
}

/// Each worker has one client that keeps connections private, and asks for one at a time.
fn random_want(world: &World, random: &mut Rng, worker: usize) -> Want {
    let owner = Some(worker as u64);
    let mut requests = world.waiters().chain(world.leases.values().map(|(request, _)| request));
    let is_free = requests.all(|request| request.want.owner != owner);
    let recent = Accept::Recent(Duration::from_millis(40));
    Want {
        accept: random
            .choice([Accept::Fresh, Accept::Safe, recent, Accept::Any, Accept::Any, Accept::Any])
            .unwrap(),
        prefer: if random.bool() { Prefer::Idle } else { Prefer::Safe },
        patience: random
            .choice([Patience::None, Patience::WhileConnected, Patience::UntilDeadline])
            .unwrap(),
        owner: owner.filter(|_| is_free && random.u8(..8) == 0),
    }
}

/// Once dials work and clients finish, everyone is served, and the pool can be emptied.
fn drain(world: &mut World) {
    // Back-offs end first, which may take some waiters past their deadlines.
    world.pass(Duration::from_secs(1));
    let waiting: Vec<_> = world.waiters().map(|waiter| waiter.number).collect();
    world.finish_all();
    while let Some(&lease) = world.leases.keys().next() {
        world.release(lease);
        world.finish_all();
    }
    for number in waiting {
        assert!(
            matches!(world.outcomes[number], Outcome::Served(_)),
            "{number}: {:?}",
            world.outcomes[number]
        );
    }
    world.call(0, |world, call| _ = world.pool.shed(call, usize::MAX));
    world.finish_all();
    assert_eq!(world.pool.census(), Census::default());
}
