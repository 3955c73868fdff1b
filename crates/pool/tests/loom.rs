//! Every interleaving of the few steps that cross threads without the ledger's lock.
//!
//! Run with `RUSTFLAGS="--cfg stillwell_loom" cargo test -p stillwell-pool --test loom`.
#![cfg(test)]
#![cfg(stillwell_loom)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use loom::thread;
use stillwell_pool::*;

struct Ids;

impl Cargo for Ids {
    type Connection = u64;
    type Identity = ();
    type Error = ();
}

#[derive(Default)]
struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Three workers, and two keys that share the backend's budget.
#[derive(Clone)]
struct Rig {
    pool: Arc<Pool<Ids>>,
    keys: [Arc<Key<Ids>>; 2],
    now: Instant,
}

/// A checkout that may or may not have had to wait.
struct Asked(Checkout<Ids>, Arc<Bell>);

impl Rig {
    fn new(connections: u32) -> Self {
        let pool = Arc::new(Pool::new(Settings {
            workers: 3,
            servers: vec![Budget::default()],
            seed: 1,
            terms: Terms {
                backend: Budget { connections: Some(connections) },
                max_dials: 8,
                queue_timeout: Duration::from_secs(30),
                idle_timeout: None,
                max_lifetime: None,
            },
        }));
        Self {
            keys: [(); 2].map(|()| pool.add_key(0, (), KeyLimits::default())),
            pool,
            now: Instant::now(),
        }
    }

    /// Makes a call, and lets dials and closes end at once.
    fn call<R>(&self, worker: usize, visit: impl FnOnce(&mut Call<Ids>) -> R) -> R {
        let mut call = Call::new(worker, self.now);
        let result = visit(&mut call);
        while let Some(action) = call.actions.pop() {
            match action {
                Action::Wake(waker) => waker.wake(),
                Action::Dial(dial) => self.pool.opened(&mut call, dial, |id| id),
                Action::Close(closing) => self.pool.closed(&mut call, closing.into_parts().1),
                Action::Remind(..) => unreachable!("no dial fails"),
            }
        }
        result
    }

    fn ask(&self, worker: usize, key: usize) -> Asked {
        let bell = Arc::<Bell>::default();
        let waker = Waker::from(Arc::clone(&bell));
        Asked(
            self.call(worker, |call| self.pool.checkout(call, &self.keys[key], Want::ANY, &waker)),
            bell,
        )
    }

    /// The lease, if it was there at once or its waiter has been woken since.
    fn collect(&self, Asked(checkout, bell): Asked) -> Option<Lease<u64>> {
        match checkout {
            Checkout::Ready(lease) => Some(lease),
            Checkout::Queued(..) if !bell.0.load(Ordering::SeqCst) => None,
            Checkout::Queued(ticket, ..) => {
                match self.call(0, |call| self.pool.poll(call, ticket, Waker::noop())) {
                    Polled::Ready(lease) => Some(lease),
                    _ => panic!("woken without a lease"),
                }
            }
        }
    }

    fn take(&self) -> Lease<u64> {
        self.collect(self.ask(0, 0)).unwrap()
    }

    fn release(&self, lease: Lease<u64>) {
        self.call(0, |call| self.pool.release(call, &self.keys[0], lease));
    }

    fn spawn<R: 'static>(&self, work: impl FnOnce(&Self) -> R + 'static) -> thread::JoinHandle<R> {
        let rig = self.clone();
        thread::spawn(move || work(&rig))
    }
}

fn model(scenario: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}

#[test]
fn a_release_never_misses_a_waiter_that_is_joining_the_queue() {
    model(|| {
        let rig = Rig::new(1);
        let held = rig.take();
        let waiter = rig.spawn(|rig| rig.ask(1, 0));
        rig.release(held);
        assert_eq!(rig.collect(waiter.join().unwrap()).map(|lease| *lease), Some(1));
    });
}

#[test]
fn a_release_never_misses_another_key_that_needs_its_room() {
    model(|| {
        let rig = Rig::new(1);
        let held = rig.take();
        let waiter = rig.spawn(|rig| rig.ask(1, 1));
        rig.release(held);
        assert_eq!(rig.collect(waiter.join().unwrap()).map(|lease| *lease), Some(2));
    });
}

#[test]
fn of_two_thieves_one_gets_the_connection_and_the_other_its_next_turn() {
    model(|| {
        let rig = Rig::new(1);
        rig.release(rig.take());
        let thief = rig.spawn(|rig| rig.ask(1, 0));
        let mut asked = [rig.ask(2, 0), thief.join().unwrap()];
        asked.sort_by_key(|asked| {
            matches!(asked.0, Checkout::Queued(..)) && !asked.1.0.load(Ordering::SeqCst)
        });
        let [winner, loser] = asked;
        assert_eq!(rig.pool.census(), Census { busy: 1, waiting: 1, ..Census::default() });
        rig.release(rig.collect(winner).unwrap());
        assert_eq!(rig.collect(loser).map(|lease| *lease), Some(1));
    });
}

#[test]
fn owner_and_thief_share_two_idle_connections_without_a_dial() {
    model(|| {
        let rig = Rig::new(3);
        [rig.take(), rig.take()].into_iter().for_each(|lease| rig.release(lease));
        let thief = rig.spawn(|rig| rig.ask(1, 0));
        let mut ids =
            [rig.ask(0, 0), thief.join().unwrap()].map(|asked| *rig.collect(asked).unwrap());
        ids.sort_unstable();
        assert_eq!(ids, [1, 2]);
    });
}

#[test]
fn a_connection_is_taken_over_or_closed_by_its_watcher_but_never_both() {
    model(|| {
        let rig = Rig::new(1);
        rig.release(rig.take());
        let thief = rig.spawn(|rig| rig.ask(1, 0));
        let mut is_closed = false;
        rig.call(0, |call| {
            rig.pool.inspect(call, &rig.keys[0], 1, |_, _| {
                is_closed = true;
                Some(CloseReason::ClosedWhileIdle)
            });
        });
        assert_eq!(*rig.collect(thief.join().unwrap()).unwrap(), if is_closed { 2 } else { 1 });
    });
}

#[test]
fn a_connection_granted_to_a_waiter_that_is_leaving_reaches_the_next() {
    model(|| {
        let rig = Rig::new(1);
        let held = rig.take();
        let (Asked(Checkout::Queued(ticket, ..), _), next) = (rig.ask(1, 0), rig.ask(2, 0)) else {
            unreachable!()
        };
        let leaver = rig.spawn(move |rig| {
            if let Some(lease) = rig.call(1, |call| rig.pool.leave(call, ticket)) {
                rig.call(1, |call| rig.pool.put_back(call, &rig.keys[0], lease));
            }
        });
        rig.release(held);
        leaver.join().unwrap();
        assert_eq!(rig.collect(next).map(|lease| *lease), Some(1));
    });
}

#[test]
fn a_connection_released_during_a_suspension_is_closed() {
    loom::model(|| {
        let rig = Rig::new(1);
        let lease = rig.take();
        let releaser = rig.spawn(move |rig| rig.release(lease));
        rig.call(2, |call| rig.pool.suspend(call, &rig.keys[0], ()));
        releaser.join().unwrap();
        assert_eq!(rig.pool.census(), Census::default());
    });
}

#[test]
fn a_waiter_that_joins_during_a_suspension_is_woken() {
    loom::model(|| {
        let rig = Rig::new(1);
        let _busy = rig.take();
        // It searches only one list of each shard, which keeps the interleavings few.
        let (want, bell) = (Want { accept: Accept::Fresh, ..Want::ANY }, Arc::<Bell>::default());
        let waker = Waker::from(Arc::clone(&bell));
        let asker = rig.spawn(move |rig| {
            rig.call(1, |call| _ = rig.pool.checkout(call, &rig.keys[0], want, &waker));
        });
        rig.call(2, |call| rig.pool.suspend(call, &rig.keys[0], ()));
        asker.join().unwrap();
        assert!(bell.0.load(Ordering::SeqCst));
        assert_eq!(rig.pool.census(), Census { busy: 1, ..Census::default() });
    });
}
