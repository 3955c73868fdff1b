//! Plays the runtime's part, and keeps books of its own from what the pool says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use stillwell_pool::*;

pub(crate) struct Numbers;

impl Cargo for Numbers {
    /// Its id.
    type Connection = u64;
    /// Its index in [`World::keys`].
    type Identity = usize;
    type Error = Fault;
}

pub(crate) struct Socket {
    pub(crate) key: usize,
    pub(crate) worker: usize,
    pub(crate) capacity: u32,
    pub(crate) lent: u32,
    pub(crate) served: u32,
    pub(crate) idle_since: Instant,
    pub(crate) owner: Option<u64>,
    /// A multiplexed connection that may have been told to drain.
    pub(crate) is_doubtful: bool,
    pub(crate) is_retired: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) number: usize,
    pub(crate) key: usize,
    pub(crate) worker: usize,
    pub(crate) want: Want,
    pub(crate) since: Instant,
}

#[derive(Default)]
struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Waiting(Miss, Wait),
    Served(Source),
    Failed(Fault),
    TimedOut(Wait, Option<Fault>),
    Left,
}

pub(crate) struct World {
    pub(crate) pool: Pool<Numbers>,
    pub(crate) settings: Settings,
    pub(crate) now: Instant,
    pub(crate) keys: Vec<(Arc<Key<Numbers>>, KeyLimits)>,
    /// Each with its limit and its keys.
    pub(crate) groups: Vec<(Group, u32, Vec<usize>)>,
    pub(crate) sockets: BTreeMap<u64, Socket>,
    pub(crate) dials: Vec<Dial<Numbers>>,
    /// For each of `dials`, whether its key has been retired since it began.
    retired_dials: Vec<bool>,
    pub(crate) closing: Vec<(usize, Closed)>,
    pub(crate) reminders: Vec<(Arc<Key<Numbers>>, Instant)>,
    /// By the number of the request.
    pub(crate) leases: BTreeMap<usize, (Request, Lease<u64>)>,
    waiting: BTreeMap<usize, (Request, Ticket, Arc<Bell>)>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) closes: Vec<CloseReason>,
    pub(crate) has_failed_dials: bool,
    pub(crate) suspended: BTreeSet<usize>,
    pub(crate) paused: BTreeSet<usize>,
    /// Of the backend's budget, while another process has the rest.
    pub(crate) allowance: Option<u32>,
    pub(crate) has_changed_limits: bool,
}

pub(crate) const TERMS: Terms = Terms {
    backend: Budget { connections: None },
    max_dials: 8,
    queue_timeout: Duration::from_secs(30),
    idle_timeout: None,
    max_lifetime: None,
};

pub(crate) fn settings(workers: usize, servers: usize) -> Settings {
    Settings { workers, servers: vec![Budget::default(); servers], seed: 1, terms: TERMS }
}

impl World {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            pool: Pool::new(settings.clone()),
            settings,
            now: Instant::now(),
            keys: Vec::new(),
            sockets: BTreeMap::new(),
            groups: Vec::new(),
            dials: Vec::new(),
            retired_dials: Vec::new(),
            closing: Vec::new(),
            reminders: Vec::new(),
            leases: BTreeMap::new(),
            waiting: BTreeMap::new(),
            outcomes: Vec::new(),
            closes: Vec::new(),
            has_failed_dials: false,
            suspended: BTreeSet::new(),
            paused: BTreeSet::new(),
            allowance: None,
            has_changed_limits: false,
        }
    }

    pub(crate) fn add_key(&mut self, server: usize, limits: KeyLimits) -> usize {
        self.add_key_in(server, limits, &[])
    }

    pub(crate) fn add_key_in(
        &mut self,
        server: usize,
        limits: KeyLimits,
        groups: &[usize],
    ) -> usize {
        let (key, handles) = (self.keys.len(), groups.iter().map(|&group| &self.groups[group].0));
        self.keys.push((self.pool.add_key_in(server, key, limits, handles), limits));
        groups.iter().for_each(|&group| self.groups[group].2.push(key));
        key
    }

    pub(crate) fn add_group(&mut self, kind: GroupKind, limit: u32) -> usize {
        let group = self.pool.group(kind, &self.groups.len().to_be_bytes(), limit);
        self.groups.push((group, limit, Vec::new()));
        self.groups.len() - 1
    }

    pub(crate) fn retire(&mut self, key: usize, rest: Duration) {
        self.note_retirement(key);
        self.call(0, |world, call| world.pool.retire(call, &world.keys[key].0, rest));
    }

    pub(crate) fn suspend(&mut self, key: usize) {
        self.note_retirement(key);
        self.suspended.insert(key);
        self.call(0, |world, call| world.pool.suspend(call, &world.keys[key].0, Fault::Rejected));
    }

    pub(crate) fn resume(&mut self, key: usize) {
        self.suspended.remove(&key);
        self.call(0, |world, call| world.pool.resume(call, &world.keys[key].0));
    }

    pub(crate) fn note_retirement(&mut self, key: usize) {
        for socket in self.sockets.values_mut().filter(|socket| socket.key == key) {
            socket.is_retired = true;
        }
        for (dial, is_retired) in self.dials.iter().zip(&mut self.retired_dials) {
            *is_retired |= *dial.key.identity() == key;
        }
    }

    pub(crate) fn waiters(&self) -> impl Iterator<Item = &Request> {
        self.waiting.values().map(|(request, ..)| request)
    }

    pub(crate) fn ask(&mut self, key: usize, worker: usize, want: Want) -> usize {
        let request = Request { number: self.outcomes.len(), key, worker, want, since: self.now };
        self.outcomes.push(Outcome::Left);
        let bell = Arc::<Bell>::default();
        self.call(worker, |world, call| {
            match world.pool.checkout(
                call,
                &world.keys[key].0,
                want,
                &Waker::from(Arc::clone(&bell)),
            ) {
                Checkout::Ready(lease) => world.hold(request, lease),
                Checkout::Queued(ticket, miss, wait) => {
                    world.outcomes[request.number] = Outcome::Waiting(miss, wait);
                    world.waiting.insert(request.number, (request, ticket, bell));
                }
            }
        });
        request.number
    }

    pub(crate) fn leave(&mut self, number: usize) {
        let (request, ticket, _) = self.waiting.remove(&number).unwrap();
        self.outcomes[number] = Outcome::Left;
        self.call(request.worker, |world, call| assert!(world.pool.leave(call, ticket).is_none()));
    }

    pub(crate) fn release(&mut self, number: usize) {
        self.end_lease(number, |pool, call, key, mut lease, request, socket| {
            (socket.served, socket.idle_since) = (socket.served + 1, call.now);
            if let Some(owner) = request.want.owner.filter(|_| socket.capacity == 1) {
                socket.owner = Some(owner);
                lease.make_private(owner);
            }
            pool.release(call, key, lease);
        });
    }

    pub(crate) fn put_back(&mut self, number: usize) {
        self.end_lease(number, |pool, call, key, lease, _, _| pool.put_back(call, key, lease));
    }

    pub(crate) fn discard(&mut self, number: usize) {
        self.end_lease(number, |pool, call, key, lease, _, socket| {
            socket.is_doubtful = true;
            pool.close(call, key, lease, CloseReason::NotReusable);
        });
    }

    fn end_lease(
        &mut self,
        number: usize,
        end: impl FnOnce(
            &Pool<Numbers>,
            &mut Call<Numbers>,
            &Key<Numbers>,
            Lease<u64>,
            Request,
            &mut Socket,
        ),
    ) {
        let (request, lease) = self.leases.remove(&number).unwrap();
        let may_drain = self.settings.terms.max_lifetime.is_some()
            || self.waiters().any(|other| other.key != request.key);
        self.call(request.worker, |world, call| {
            let socket = world.sockets.get_mut(&*lease).unwrap();
            socket.lent -= 1;
            socket.is_doubtful |= socket.capacity > 1 && may_drain;
            end(&world.pool, call, &world.keys[request.key].0, lease, request, socket);
        });
    }

    pub(crate) fn finish_dial(&mut self, index: usize, result: Result<u32, Fault>) {
        let (dial, is_retired) = (self.dials.remove(index), self.retired_dials.remove(index));
        let (key, worker) = (*dial.key.identity(), dial.worker);
        self.has_failed_dials |= result.is_err();
        self.call(worker, |world, call| {
            let (capacity, idle_since) = (result.unwrap_or(0), call.now);
            let socket = Socket {
                key,
                worker,
                capacity,
                lent: 0,
                served: 0,
                idle_since,
                owner: None,
                is_doubtful: capacity > 1 && world.has_changed_limits,
                is_retired,
            };
            let note = |id| {
                assert!(world.sockets.insert(id, socket).is_none());
                id
            };
            match result {
                Ok(1) => world.pool.opened(call, dial, note),
                Ok(capacity) => {
                    world.pool.opened_multiplexed(call, dial, capacity, note, Clone::clone)
                }
                Err(fault) => _ = world.pool.dial_failed(call, dial, fault, fault),
            }
        });
    }

    pub(crate) fn finish_close(&mut self, index: usize) {
        let (_, receipt) = self.closing.remove(index);
        self.call(0, |world, call| world.pool.closed(call, receipt));
    }

    /// Lets every close end and every dial succeed.
    pub(crate) fn finish_all(&mut self) {
        while !self.dials.is_empty() || !self.closing.is_empty() {
            if self.closing.is_empty() { self.finish_dial(0, Ok(1)) } else { self.finish_close(0) }
        }
    }

    /// Moves the clock, stopping for each reminder and deadline on the way.
    pub(crate) fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            let reminder =
                self.reminders.iter().enumerate().map(|(index, (_, at))| (*at, Ok(index)));
            let deadline = self.waiters().map(|waiter| {
                (waiter.since + self.settings.terms.queue_timeout, Err(waiter.number))
            });
            let Some((at, event)) = reminder.chain(deadline).min().filter(|(at, _)| *at <= end)
            else {
                break;
            };
            self.now = at;
            match event {
                Ok(index) => {
                    let (key, _) = self.reminders.remove(index);
                    self.call(0, |world, call| world.pool.remind(call, &key));
                }
                Err(number) => self.call(0, |world, call| world.collect(call, number)),
            }
        }
        self.now = end;
    }

    /// Makes one call, carries out its actions, and checks the invariants.
    pub(crate) fn call(
        &mut self,
        worker: usize,
        visit: impl FnOnce(&mut Self, &mut Call<Numbers>),
    ) {
        let (mut call, dials_before) = (Call::new(worker, self.now), self.dials.len());
        let held_before: Vec<_> = self.leases.keys().copied().collect();
        visit(self, &mut call);
        let mut closed = Vec::new();
        for action in std::mem::take(&mut call.actions) {
            match action {
                Action::Wake(waker) => waker.wake(),
                Action::Dial(dial) => self.dials.push(dial),
                Action::Close(closing) => closed.push((closing.reason, closing.into_parts())),
                Action::Remind(key, at) => self.reminders.push((key, at)),
            }
        }
        self.retired_dials.resize(self.dials.len(), false);
        let woken = self.waiting.iter().filter(|(_, (.., bell))| bell.0.load(Ordering::Relaxed));
        for number in woken.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.collect(&mut call, number);
        }
        assert!(call.actions.is_empty(), "collecting an answer decides nothing");
        for (reason, (id, receipt)) in closed {
            let socket = self.sockets.remove(&id).unwrap();
            assert_eq!(socket.lent, 0, "closed while lent");
            self.closing.push((socket.key, receipt));
            self.closes.push(reason);
        }
        self.check(&held_before, dials_before);
    }

    fn collect(&mut self, call: &mut Call<Numbers>, number: usize) {
        let (request, ticket, _) = self.waiting.remove(&number).unwrap();
        match self.pool.poll(call, ticket, Waker::noop()) {
            Polled::Ready(lease) => self.hold(request, lease),
            Polled::DialFailed(fault) => self.outcomes[number] = Outcome::Failed(fault),
            Polled::TimedOut(wait, fault) => self.outcomes[number] = Outcome::TimedOut(wait, fault),
            Polled::Waiting(_) => {
                panic!("request {number} has no answer when woken or at its deadline")
            }
        }
    }

    fn hold(&mut self, request: Request, mut lease: Lease<u64>) {
        let socket = self.sockets.get_mut(&*lease).unwrap();
        assert!(socket.lent < socket.capacity, "lent beyond its capacity");
        assert!(!socket.is_retired, "lent after it was retired");
        assert!(socket.suits(&request, self.now), "lent to {request:?}, which can't use it");
        socket.lent += 1;
        if lease.bring_to(request.worker) {
            assert_eq!(socket.capacity, 1, "a multiplexed connection moved");
            socket.worker = request.worker;
        }
        self.outcomes[request.number] = Outcome::Served(lease.source());
        self.leases.insert(request.number, (request, lease));
    }
}
