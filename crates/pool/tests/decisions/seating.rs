//! Random desks under random events, with their promises checked after every call.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::task::Waker;

use fastrand::Rng;
use stillwell_pool::balance::*;
use stillwell_pool::{Reach, Wait};

use crate::choosing::member;
use crate::simulation::seeds;

const MEMBERS: usize = 4;
const METHODS: [Method; 5] =
    [Method::RoundRobin, Method::LeastConnections, Method::TwoRandom, Method::First, Method::Hash];

#[test]
fn no_limit_is_exceeded_and_nobody_waits_beside_a_free_seat() {
    for seed in seeds() {
        let simulate = || {
            let mut hall = Hall::new(Rng::with_seed(seed));
            (0..300).for_each(|_| hall.step());
        };
        assert!(catch_unwind(simulate).is_ok(), "seed {seed} failed");
    }
}

struct Hall {
    random: Rng,
    desk: Desk,
    method: Method,
    plan: Arc<Plan>,
    books: Books,
    /// By order of arrival.
    waiting: BTreeMap<usize, (Wish, Place)>,
    arrivals: usize,
}

/// Kept from what the desk says.
#[derive(Clone)]
struct Books {
    reach: [Reach; MEMBERS],
    limits: [u32; MEMBERS],
    limit: u32,
    seated: Vec<usize>,
}

impl Books {
    fn change_limits(&mut self, random: &mut Rng) -> Limits {
        (self.limit, self.limits) = (random.u32(1..12), [(); MEMBERS].map(|()| random.u32(1..4)));
        let of_member = |size| Some(Capacity::new(Wait::ServerLeaseLimit, size));
        let backend = Some(Capacity::new(Wait::BackendLeaseLimit, self.limit));
        Limits { backend, members: self.limits.map(of_member).into() }
    }
}

impl View for Books {
    fn reach(&self, slot: usize) -> Reach {
        self.reach[slot]
    }

    fn load(&self, slot: usize) -> u32 {
        self.seated.iter().filter(|&&it| it == slot).count() as u32
    }

    fn has_room(&self, slot: usize) -> bool {
        self.load(slot) < self.limits[slot]
    }

    fn is_full(&self) -> bool {
        self.seated.len() >= self.limit as usize
    }
}

impl Hall {
    fn new(mut random: Rng) -> Self {
        let method = random.choice(METHODS).unwrap();
        let plan = random_plan(method, &mut random);
        let mut books = Books {
            reach: [Reach::Good; MEMBERS],
            limits: [0; MEMBERS],
            limit: 0,
            seated: Vec::new(),
        };
        let mut desk = Desk::new(Picker::new(Arc::clone(&plan), 0, 1, 1));
        let mut visit = Visit { reach: &|_| Reach::Good, woken: Default::default() };
        desk.follow(&mut visit, Arc::clone(&plan), &books.change_limits(&mut random));
        Self { random, desk, method, plan, books, waiting: BTreeMap::new(), arrivals: 0 }
    }

    fn step(&mut self) {
        let (event, slot) = (self.random.u8(..100), self.random.usize(..MEMBERS));
        if event >= 96 {
            let reach =
                self.random.choice([Reach::Good, Reach::Good, Reach::Doubtful, Reach::Shunned]);
            self.books.reach[slot] = reach.unwrap();
        }
        let reach = self.books.reach;
        let mut visit = Visit { reach: &|slot| reach[slot], woken: Default::default() };
        match event {
            ..48 => self.enter(&visit),
            48..88 if !self.books.seated.is_empty() => {
                let slot = self.books.seated.remove(self.random.usize(..self.books.seated.len()));
                self.desk.vacate(&mut visit, slot);
            }
            88..93 => {
                let number = self.random.choice(self.waiting.keys().copied());
                if let Some((_, place)) = number.and_then(|number| self.waiting.remove(&number)) {
                    self.desk.leave(&mut visit, place);
                }
            }
            93..96 => {
                self.plan = random_plan(self.method, &mut self.random);
                let limits = self.books.change_limits(&mut self.random);
                self.desk.follow(&mut visit, Arc::clone(&self.plan), &limits);
            }
            96.. => self.desk.review(&mut visit),
            _ => {}
        }
        self.collect(visit.woken.len());
        for (wish, _) in self.waiting.values() {
            let choice = self.choice(wish);
            assert!(!matches!(choice, Choice::Take(_) | Choice::Nothing), "{wish:?}: {choice:?}");
        }
        assert_eq!(self.desk.waiting(), self.waiting.len());
    }

    fn enter(&mut self, visit: &Visit<'_>) {
        let random = &mut self.random;
        let wish = Wish {
            home: (random.u8(..4) == 0).then(|| Home::Token(random.u64(..=MEMBERS as u64))),
            hash: (self.method == Method::Hash && random.u8(..4) > 0).then(|| random.u64(..)),
            tried: (0..MEMBERS as u32).filter(|_| random.u8(..12) == 0).collect(),
            disliked: None,
        };
        self.arrivals += 1;
        let entered = self.desk.enter(visit, &wish, Waker::noop());
        self.note(self.arrivals, wish, entered);
    }

    /// In order of arrival, so whoever still waits must have had no chance before a later one was seated.
    fn collect(&mut self, woken: usize) {
        let waiting = std::mem::take(&mut self.waiting);
        let before = waiting.len();
        for (number, (wish, place)) in waiting {
            let entered = self.desk.poll(place, Waker::noop());
            if matches!(entered, Entered::Waiting(..)) {
                assert!(!matches!(self.choice(&wish), Choice::Take(_)), "{wish:?} was passed over");
            }
            self.note(number, wish, entered);
        }
        assert_eq!(before - self.waiting.len(), woken);
    }

    fn note(&mut self, number: usize, wish: Wish, entered: Entered) {
        match entered {
            Entered::Waiting(place, _) => _ = self.waiting.insert(number, (wish, place)),
            Entered::Refused => assert_eq!(self.choice(&wish), Choice::Nothing),
            Entered::Seated(slot) => {
                assert!(self.books.has_room(slot) && !self.books.is_full(), "a limit is exceeded");
                assert!(!wish.tried.contains(&(slot as u32)), "{wish:?} got {slot} again");
                assert!(matches!(self.choice(&wish), Choice::Take(_)), "{wish:?} had to wait");
                self.books.seated.push(slot);
            }
        }
    }

    fn choice(&self, wish: &Wish) -> Choice {
        Picker::new(Arc::clone(&self.plan), 0, 1, 0).choose(wish, &self.books)
    }
}

fn random_plan(method: Method, random: &mut Rng) -> Arc<Plan> {
    let members = (0..MEMBERS).filter_map(|slot| {
        let (tier, is_pending) = (usize::from(random.u8(..4) == 0), random.u8(..10) == 0);
        let candidate = Candidate { tier, is_pending, ..member(slot, random.u32(..4)) };
        (random.u8(..6) > 0).then_some(candidate)
    });
    let members: Vec<_> = members.collect();
    Arc::new(Plan::new(method, &members, if random.u8(..10) == 0 { &[0] } else { &[] }))
}
