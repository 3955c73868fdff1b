//! A roster that is changed while it runs, over a pool that only takes notes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use stillwell_config::balance::ServerState;
use stillwell_config::{Address, Pooling, http};
use stillwell_pool::balance::{Choice, Entered, Wish};
use stillwell_pool::{Reach, Wait};

use super::keyring::Connections;
use super::{Roster, Terms, Usage};
use crate::operations::ServerOverride;
use crate::{Metric, Overseer};

#[derive(Default)]
struct Notes {
    slots: usize,
    in_service: BTreeSet<usize>,
    busy: BTreeSet<usize>,
}

impl Connections for Arc<Mutex<Notes>> {
    fn add(&self, _: usize, _: Option<u32>) -> usize {
        let mut notes = self.lock().unwrap();
        notes.slots += 1;
        notes.slots - 1
    }

    fn refit(&self, _: usize, _: usize) -> bool {
        false
    }

    fn set_budget(&self, _: usize, _: Option<u32>) {}

    fn reconfigure(&self, _: &Pooling, _: usize) {}

    fn renew(&self, _: usize) {}

    fn retire(&self, _: usize) {}

    fn set_in_service(&self, slot: usize, is_in_service: bool) {
        let slots = &mut self.lock().unwrap().in_service;
        if is_in_service {
            slots.insert(slot)
        } else {
            slots.remove(&slot)
        };
    }

    fn reach(&self, _: usize) -> Reach {
        Reach::Good
    }

    fn is_quiet(&self, slot: usize) -> bool {
        !self.lock().unwrap().busy.contains(&slot)
    }

    fn uses(&self, _: usize) -> u64 {
        0
    }
}

fn address(host: u8) -> Address {
    Address::Ip(([127, 0, 0, host], 80).into())
}

fn terms(config: &http::Backend) -> Terms<'_> {
    let (limit, limit_per_server) = (config.max_requests, config.max_requests_per_server);
    Terms {
        protocol: "http",
        name: "app",
        pooling: &config.pooling,
        balancing: &config.balancing,
        health: &config.health,
        usage: Usage::Request { limit, limit_per_server },
        retries: Metric::new("", ""),
    }
}

fn reload(roster: &Arc<Roster>, config: &http::Backend) {
    roster.rearrange(&mut roster.book.lock().unwrap(), terms(config));
}

fn roster(servers: Vec<Address>) -> (Arc<Roster>, Arc<Mutex<Notes>>) {
    let (config, notes) = (http::Backend::new(servers), Arc::<Mutex<Notes>>::default());
    let roster = Roster::new(1, terms(&config), Box::new(Arc::clone(&notes)));
    reload(&roster, &config);
    (roster, notes)
}

fn enter(roster: &Roster) -> Entered {
    roster.at_desk(|desk, visit| desk.enter(visit, &Wish::default(), Waker::noop()))
}

fn choose(roster: &Roster) -> Choice {
    roster.pickers.with(|picker| picker.choose(&Wish::default(), &|_| Reach::Good))
}

#[test]
fn an_override_holds_from_the_next_choice_and_through_a_reload_until_it_is_dropped() {
    let (roster, notes) = roster(vec![address(1), address(2)]);
    let to_first = || (0..8).filter(|_| choose(&roster) == Choice::Take(0)).count();
    assert_eq!(to_first(), 4);
    for (state, share, in_service) in
        [(ServerState::Drain, 0, 2), (ServerState::Maintenance, 0, 1), (ServerState::Ready, 6, 2)]
    {
        let steering = ServerOverride { state: Some(state), weight: Some(3) };
        roster.steer(&[(address(1).to_string(), steering)].into());
        assert_eq!((to_first(), notes.lock().unwrap().in_service.len()), (share, in_service));
        reload(&roster, &http::Backend::new([address(2), address(1)]));
        assert_eq!((to_first(), roster.servers()[1].state), (share, &*state.to_string()));
    }
    roster.steer(&BTreeMap::new());
    assert_eq!(to_first(), 4);
}

#[test]
fn a_withdrawn_members_slot_is_reused_once_it_is_quiet_or_its_address_returns() {
    let name: Address = "app.test:80".parse().unwrap();
    let (roster, notes) = roster(vec![name.clone()]);
    assert_eq!((choose(&roster), roster.servers()[0].state), (Choice::WaitForPlan, "unchecked"));
    let resolve = |host| {
        roster.set_addresses(&name, &[address(host)]);
        roster.members().remove(0).1
    };
    let first = resolve(1);
    notes.lock().unwrap().busy.insert(first.slot);
    for host in 2..200 {
        let slot = resolve(host).slot;
        assert!(slot != first.slot && choose(&roster) == Choice::Take(slot));
        assert_eq!(notes.lock().unwrap().in_service, [slot].into());
    }
    assert!(first.is_withdrawn() && notes.lock().unwrap().slots == 3);
    assert_eq!(resolve(1).slot, first.slot);
    roster.set_addresses(&name, &[]);
    assert_eq!((choose(&roster), roster.servers()[0].state), (Choice::Nothing, "down"));
}

#[test]
fn reloads_that_replace_every_server_use_the_same_few_slots() {
    let (roster, notes) = roster(vec![address(1), address(2)]);
    for host in (3..200).step_by(2) {
        reload(&roster, &http::Backend::new([address(host), address(host + 1)]));
        assert_eq!((roster.servers().len(), notes.lock().unwrap().in_service.len()), (2, 2));
    }
    assert_eq!(notes.lock().unwrap().slots, 4);
}

#[test]
fn a_shared_limit_seats_as_many_as_its_allowance() {
    for (max_requests, max_requests_per_server, name, wait) in [
        (Some(3), None, "requests", Wait::BackendLeaseLimit),
        (None, Some(3), "requests server 127.0.0.1:80 127.0.0.1:80", Wait::ServerLeaseLimit),
    ] {
        let (roster, _) = roster(vec![address(1)]);
        let allow = |allowance| {
            let mut told = BTreeMap::new();
            roster.share(Some(&mut |name, standing| {
                told.insert(name.to_string(), standing);
                allowance
            }));
            (told[name].allowed, told[name].used, told[name].needed)
        };
        allow(9);
        let config = http::Backend::new([address(1)]);
        reload(&roster, &http::Backend { max_requests, max_requests_per_server, ..config });
        let _entered = [(); 4].map(|()| enter(&roster));
        assert_eq!([1, 2, 0, 0].map(allow), [(0, 0, 3), (1, 1, 3), (2, 2, 3), (0, 2, 3)]);
        roster.share(None);
        let queue = roster.queue().unwrap();
        assert_eq!((queue.waiting, queue.waiting_for, queue.limit), (1, Some(wait), Some(3)));
    }
}

#[test]
fn requests_are_counted_at_each_of_many_members() {
    let (roster, _) = roster((1..=100).map(address).collect());
    let seats: Vec<_> = (0..100).map(|slot| roster.sit(slot)).collect();
    assert!(roster.servers().iter().all(|row| row.in_flight == 1));
    drop(seats);
    assert!(roster.servers().iter().all(|row| row.in_flight == 0));
}

#[test]
fn a_workers_requests_share_one_reference_until_it_is_released() {
    let (roster, _) = roster(vec![address(1)]);
    let counts = || (Arc::strong_count(&roster), Arc::strong_count(&roster.member(0)));
    let (before, request) = (counts(), || (roster.local(), roster.local().member(0)));
    let requests = [request(), request(), request()];
    assert_eq!(counts(), (before.0 + 1, before.1 + 1));
    drop(requests);
    (0..2).for_each(|_| super::release_local(true));
    assert_eq!(counts(), before);
    for host in 1..4 {
        reload(&roster, &http::Backend::new([address(host)]));
        assert_eq!(request().1.address(), roster.member(0).address());
    }
}
