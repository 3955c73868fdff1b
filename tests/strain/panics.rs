//! A protocol that panics wherever it is told to, on the real runtime.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use stillwell_config::Config;
use stillwell_runtime::log::Logs;
use stillwell_runtime::net::{Buffer, Offload, Stream};
use stillwell_runtime::pool::{CloseReason, Fault, KeyLimits, Want};
use stillwell_runtime::{
    Backend, Client, Driver, Greeted, HalfClose, Key, Runtime, Service, Wanted, keep_running,
};

use crate::rig::{is_apart, route};
use crate::support::wire::{Puppet, Wire};
use crate::support::{Directory, PATIENCE, wait_until};

/// The places that panic, once each, when they are next reached.
static MINES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

fn pass(place: &str) {
    let is_mined = MINES.lock().unwrap().remove(place);
    assert!(!is_mined, "a mine at {place}");
}

struct Servers;

impl Driver for Servers {
    type Identity = ();
    type Link = Stream;
    type State = ();
    type Refusal = io::Error;

    async fn greet(&self, _: usize, (): &(), stream: Stream) -> io::Result<Greeted<Self>> {
        pass("greet");
        Ok(Greeted::Exclusive(stream, ()))
    }

    fn fault(_: &io::Error) -> Fault {
        Fault::Unreachable
    }

    fn process((): &()) -> Option<u32> {
        pass("process");
        None
    }

    fn tolerates(&self, (): &mut (), _: &[u8]) -> bool {
        pass("tolerates");
        false
    }

    fn ended_while_idle(&self, _: usize, (): &(), _: Duration) {
        pass("ended_while_idle");
    }

    fn farewell(&self, (): &(), _: CloseReason) -> Option<&'static [u8]> {
        pass("farewell");
        None
    }
}

/// Answers whatever a client sends with `ok`, by way of a lease.
struct Listener(Arc<Backend<Servers>>, Arc<Key<Servers>>);

impl Service for Listener {
    fn serve(self: Arc<Self>, mut client: Client) -> impl Future<Output = ()> + 'static {
        static HASHING: Offload = Offload::new();
        pass("serve");
        async move {
            client.admit(HalfClose::MeansGone).await.unwrap();
            while let Ok(1..) = client.stream.read(&mut Buffer::new()).await {
                pass("seated");
                let lease = self.0.checkout(&self.1, Want::ANY, &mut client.deadline).await;
                let Ok(lease) = lease else { return };
                pass("leased");
                if HASHING.run(|| pass("offloaded")).await.is_err() {
                    return;
                }
                lease.release();
                client.stream.write_all(b"ok").await.unwrap();
            }
        }
    }
}

struct Scene {
    runtime: Runtime,
    server: Puppet,
    directory: Directory,
}

impl Scene {
    /// Every budget is as small as will do, so that whatever is not returned is missed.
    fn start() -> Self {
        let (server, directory) = (Puppet::new(), Directory::new().unwrap());
        let file = directory.path().join("stillwell.toml");
        let text = route("tcp", "a", server.address, ["max_clients = 2", "max_connections = 1"]);
        fs::write(&file, text + "[log]\ndestination = 'main.log'").unwrap();
        let config = Config::load(&file).unwrap();
        Logs::open(&config).unwrap().install();
        let runtime = Runtime::start(NonZeroUsize::new(2).unwrap()).unwrap();
        let pooling = &config.tcp.backend["a"].pooling;
        let backend = Backend::start(&runtime, "tcp", "a", pooling, Servers).unwrap();
        let key = backend.key(0, (), KeyLimits::default());
        let mut rollout = runtime.roll_out(&Wanted::by(&config)).unwrap();
        let listening = &config.tcp.listener["a"].listening;
        rollout.listen("tcp", "a", listening, Arc::new(Listener(backend, key)));
        drop(rollout.finish());
        Self { runtime, server, directory }
    }

    fn client(&self) -> Wire {
        Wire::connect(self.runtime.listeners()[0].address.to_string().parse().unwrap())
    }

    /// Mines `places`, has `provoke` reach them, and waits until each has been logged.
    #[track_caller]
    fn explode(&self, places: &[&'static str], provoke: impl FnOnce()) {
        let count = || self.runtime.metrics().snapshot().sum("stillwell_panics_total", &[]);
        let expected = count() + places.len() as u64;
        MINES.lock().unwrap().extend(places);
        provoke();
        wait_until("the panics to be counted and logged", || {
            let log = fs::read_to_string(self.directory.path().join("main.log")).unwrap();
            let is_logged = |place| log.contains(&format!("a mine at {place}"));
            count() == expected && places.iter().all(is_logged)
        });
    }

    /// The servers' ends of all connections that have been made since the last call.
    fn connections(&self) -> Vec<Wire> {
        std::iter::from_fn(|| self.server.try_accept()).collect()
    }
}

#[test]
fn a_panic_anywhere_ends_one_connection_at_most_and_returns_its_budgets() {
    let test = "panics::a_panic_anywhere_ends_one_connection_at_most_and_returns_its_budgets";
    if !is_apart(test, |binary| Command::new(binary)) {
        return;
    }
    let scene = Scene::start();
    let is_ended = |mut client: Wire| {
        let _ = client.try_send("?");
        assert!(!client.0.fill_buf().is_ok_and(|answer| !answer.is_empty()));
    };
    // On the worker that accepts, and once that has a client, on the other.
    scene.explode(&["serve"], || is_ended(scene.client()));
    wait_until("nobody to be counted", || scene.runtime.clients() == 0);
    let mut bystander = scene.client();
    bystander.send("?").expect("ok");
    let fatal: [&[_]; 5] =
        [&["serve"], &["seated"], &["leased"], &["leased", "farewell"], &["offloaded"]];
    for places in fatal {
        scene.explode(places, || is_ended(scene.client()));
        bystander.send("?").expect("ok");
    }
    // These are reached for an idle connection, under its shard's lock, and by its successor's dial.
    for place in ["tolerates", "ended_while_idle", "farewell", "greet", "process"] {
        scene.explode(&[place], || {
            let mut latest = scene.connections().pop().unwrap();
            let _ = latest.send("stray").0.fill_buf();
            bystander.send("?").expect("ok");
        });
    }
    scene.client().send("?").expect("ok");

    drop(bystander);
    wait_until("every gauge to be at rest", || {
        let snapshot = scene.runtime.metrics().snapshot();
        let gauges = ["listener_clients", "worker_clients", "pool_waiters", "pool_connections"];
        gauges.map(|name| snapshot.sum(&format!("stillwell_{name}"), &[])) == [0, 0, 0, 1]
    });
    let cards = scene.runtime.control().block_on(scene.runtime.operations().clients());
    assert!(cards.is_empty(), "{cards:?}");

    // A service begins again, on either kind of thread.
    let (ran, runs) = mpsc::channel();
    let service = move || {
        let ran = ran.clone();
        keep_running(move || {
            let ran = ran.clone();
            async move {
                pass("service");
                ran.send(thread::current().name().unwrap().to_owned()).unwrap();
            }
        })
    };
    scene.explode(&["service"], || drop(scene.runtime.control().spawn(service())));
    assert_eq!(runs.recv_timeout(PATIENCE).unwrap(), "control");
    scene.explode(&["service"], || scene.runtime.checks().unwrap().spawn(service));
    assert_eq!(runs.recv_timeout(PATIENCE).unwrap(), "checks");
}
