//! Clients that give up, in front of either kind of queue, on a virtual clock. Times are in seconds.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use stillwell_pool::balance::*;
use stillwell_pool::*;

use crate::choosing::member;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Guest {
    pub(crate) comes: f64,
    pub(crate) patience: f64,
    /// From when it gives up until that is known.
    pub(crate) lag: f64,
    pub(crate) service: f64,
    /// It leaves halfway through its service.
    pub(crate) crashes: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fate {
    pub(crate) guest: Guest,
    pub(crate) served: Option<f64>,
    pub(crate) answered: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct House {
    pub(crate) is_desk: bool,
    pub(crate) slots: u32,
    /// The server stops working for a client that has left.
    pub(crate) cancels: bool,
}

#[derive(Clone, Copy)]
enum Event {
    Comes,
    Leaves,
    Ends,
}

impl House {
    /// A guest that is answered or leaves before `retries_until` comes again at once.
    pub(crate) fn run(self, guests: &[Guest], retries_until: f64) -> Vec<Fate> {
        let mut evening = Evening::new(self, retries_until);
        guests.iter().for_each(|&guest| evening.invite(guest));
        while let Some(((nanoseconds, _), (event, id))) = evening.events.pop_first() {
            *evening.clock.lock().unwrap() = evening.start + Duration::from_nanos(nanoseconds);
            evening.now = nanoseconds as f64 / 1e9;
            evening.handle(event, id);
            let woken = std::mem::take(&mut *evening.woken.lock().unwrap());
            woken.into_iter().for_each(|id| evening.collect(id));
        }
        assert!(evening.waiting.is_empty(), "a waiter was never served");
        evening.fates
    }
}

struct Nothing;

impl Cargo for Nothing {
    type Connection = ();
    type Identity = ();
    type Error = ();
}

enum Waiting {
    AtDesk(Place),
    AtPool(Ticket),
}

struct Bell(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

struct Evening {
    house: House,
    retries_until: f64,
    start: Instant,
    now: f64,
    clock: Arc<Mutex<Instant>>,
    /// By time, and then by the order in which they were planned.
    events: BTreeMap<(u64, usize), (Event, usize)>,
    planned: usize,
    fates: Vec<Fate>,
    desk: Desk,
    pool: Pool<Nothing>,
    key: Arc<Key<Nothing>>,
    woken: Arc<Mutex<Vec<usize>>>,
    waiting: HashMap<usize, Waiting>,
    serving: HashMap<usize, (Option<Turn>, Option<Lease<()>>)>,
}

impl Evening {
    fn new(house: House, retries_until: f64) -> Self {
        let start = Instant::now();
        let clock = Arc::new(Mutex::new(start));
        let plan = Arc::new(Plan::new(Method::RoundRobin, &[member(0, 1)], &[]));
        let face = Arc::clone(&clock);
        let desk = Desk::new(Picker::new(plan, 0, 1, 1)).with_clock(move || *face.lock().unwrap());
        let terms = Terms {
            backend: Budget { connections: Some(house.slots) },
            max_dials: 1,
            queue_timeout: Duration::from_hours(1),
            idle_timeout: None,
            max_lifetime: None,
        };
        let servers = vec![Budget::default()];
        let pool = Pool::new(Settings { workers: 1, servers, seed: 1, terms });
        let key = pool.add_key(0, (), KeyLimits::default());
        let (events, fates, woken, waiting, serving) = Default::default();
        let mut evening = Self {
            house,
            retries_until,
            start,
            now: 0.0,
            clock,
            events,
            planned: 0,
            fates,
            desk,
            pool,
            key,
            woken,
            waiting,
            serving,
        };
        // Either kind of limit has its own way to a free seat.
        let capacity = Some(Capacity::new(Wait::BackendLeaseLimit, house.slots));
        let limits = match house.cancels {
            true => Limits { backend: capacity, members: Vec::new() },
            false => Limits { backend: None, members: vec![capacity] },
        };
        evening.at_desk(|desk, visit| desk.set_limits(visit, &limits));
        evening
    }

    fn invite(&mut self, guest: Guest) {
        let id = self.fates.len();
        self.fates.push(Fate { guest, served: None, answered: None });
        self.plan(guest.comes, Event::Comes, id);
        if guest.patience.is_finite() {
            self.plan(guest.comes + guest.patience + guest.lag, Event::Leaves, id);
        }
    }

    fn plan(&mut self, at: f64, event: Event, id: usize) {
        self.planned += 1;
        self.events.insert(((at * 1e9).ceil() as u64, self.planned), (event, id));
    }

    fn handle(&mut self, event: Event, id: usize) {
        let Fate { guest, answered, .. } = self.fates[id];
        match event {
            Event::Comes => return self.enter(id),
            Event::Leaves if answered.is_some() => return,
            Event::Leaves => match self.waiting.remove(&id) {
                Some(Waiting::AtDesk(place)) => {
                    self.at_desk(|desk, visit| desk.leave(visit, place))
                }
                Some(Waiting::AtPool(ticket)) => {
                    assert!(self.at_pool(|pool, call, _| pool.leave(call, ticket)).is_none());
                }
                None if self.house.cancels || guest.crashes => self.end(id, false),
                None => {}
            },
            Event::Ends if !self.serving.contains_key(&id) => return,
            Event::Ends if self.now >= guest.comes + guest.patience => {
                return self.end(id, self.now < guest.comes + guest.patience + guest.lag);
            }
            Event::Ends => {
                self.fates[id].answered = Some(self.now);
                self.end(id, true);
            }
        }
        if self.now < self.retries_until {
            self.invite(Guest { comes: self.now + 0.000_1, ..guest });
        }
    }

    fn enter(&mut self, id: usize) {
        let (waker, now) = (Waker::from(Arc::new(Bell(id, Arc::clone(&self.woken)))), self.time());
        if self.house.is_desk {
            match self.at_desk(|desk, visit| desk.enter(visit, &Wish::default(), &waker)) {
                Entered::Waiting(place, _) => {
                    self.desk.stamp(&place, now);
                    self.waiting.insert(id, Waiting::AtDesk(place));
                }
                _ => self.serve(id, None, None),
            }
            return;
        }
        match self.at_pool(|pool, call, key| pool.checkout(call, key, Want::ANY, &waker)) {
            Checkout::Ready(lease) => self.serve(id, lease.turn, Some(lease)),
            Checkout::Queued(ticket, ..) => _ = self.waiting.insert(id, Waiting::AtPool(ticket)),
        }
    }

    fn collect(&mut self, id: usize) {
        match self.waiting.remove(&id).unwrap() {
            Waiting::AtDesk(place) => {
                let turn = self.desk.turn(&place);
                assert!(matches!(self.desk.poll(place, Waker::noop()), Entered::Seated(_)));
                self.serve(id, turn, None);
            }
            Waiting::AtPool(ticket) => {
                let polled = self.at_pool(|pool, call, _| pool.poll(call, ticket, Waker::noop()));
                let Polled::Ready(lease) = polled else { panic!("woken without a lease") };
                let has_passed = lease.turn.and_then(Turn::reason) == Some(Overload::PassedOver);
                assert!(self.pool.is_overloaded(self.time()) || !has_passed);
                self.serve(id, lease.turn, Some(lease));
            }
        }
    }

    fn serve(&mut self, id: usize, turn: Option<Turn>, lease: Option<Lease<()>>) {
        self.serving.insert(id, (turn, lease));
        assert!(self.serving.len() <= self.house.slots as usize);
        self.fates[id].served = Some(self.now);
        let Guest { service, crashes, .. } = self.fates[id].guest;
        match crashes {
            true => self.plan(self.now + service / 2.0, Event::Leaves, id),
            false => self.plan(self.now + service, Event::Ends, id),
        }
    }

    fn end(&mut self, id: usize, is_answered: bool) {
        let Some((turn, lease)) = self.serving.remove(&id) else { return };
        let served_for = Duration::from_secs_f64(self.now - self.fates[id].served.unwrap());
        let is_wasted = turn.is_some_and(|it| !is_answered && it.is_wasted_after(served_for));
        match (turn, &lease, is_wasted) {
            (None, ..) => {}
            (Some(turn), None, true) => self.desk.note_wasted(turn, served_for),
            (Some(turn), None, false) => self.desk.note_unwasted(turn),
            (Some(turn), _, true) => {
                self.pool.note_wasted(self.time(), &self.key, turn, served_for)
            }
            (Some(turn), _, false) => self.pool.note_unwasted(&self.key, turn),
        }
        match lease {
            Some(lease) => self.at_pool(|pool, call, key| pool.release(call, key, lease)),
            None => self.at_desk(|desk, visit| desk.vacate(visit, 0)),
        }
    }

    fn at_desk<R>(&mut self, call: impl FnOnce(&mut Desk, &mut Visit<'_>) -> R) -> R {
        let mut visit = Visit { reach: &|_| Reach::Good, woken: Default::default() };
        let result = call(&mut self.desk, &mut visit);
        visit.woken.into_iter().for_each(Waker::wake);
        result
    }

    /// Dials succeed at once.
    fn at_pool<R>(
        &self,
        visit: impl FnOnce(&Pool<Nothing>, &mut Call<Nothing>, &Key<Nothing>) -> R,
    ) -> R {
        let mut call = Call::new(0, self.time());
        let result = visit(&self.pool, &mut call, &self.key);
        while let Some(action) = call.actions.pop() {
            match action {
                Action::Wake(waker) => waker.wake(),
                Action::Dial(dial) => self.pool.opened(&mut call, dial, |_| ()),
                _ => panic!("nothing should be closed or fail"),
            }
        }
        result
    }

    fn time(&self) -> Instant {
        *self.clock.lock().unwrap()
    }
}
