//! The schedule: four threads, each of which deals its kinds of fault in shuffled rounds.

use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Instant;

use fastrand::Rng;

use crate::SHORT;
use crate::invariants::{DEADLINE, Invariant, Memory};
use crate::postgres::Cluster;
use crate::run::Event::{self, *};
use crate::run::{Run, TICK, any_size, milliseconds};
use crate::site::Site;
use crate::stage::Stage;
use crate::stage::config::{WEB_BACKENDS, config};
use crate::support::{PATIENCE, Proxy};

/// Returns when the run is over, with all servers running.
pub(crate) fn inflict(run: &Run, stage: &mut Stage) -> Memory {
    let Stage { proxy, cluster, origins, clients, .. } = stage;
    let (proxy, origins, clients, relays) = (&*proxy, &*origins, &*clients, cluster.relays.clone());
    let [of_lines, of_origins, of_postgres, of_operator] = [(); 4].map(|()| run.fork_chance());
    thread::scope(|scope| {
        let _ender = Ender(run);
        scope.spawn(|| afflict_lines(run, of_lines, clients, origins, &relays));
        scope.spawn(|| afflict_origins(run, of_origins, origins));
        scope.spawn(|| afflict_postgres(run, of_postgres, proxy, cluster));
        scope.spawn(|| operate(run, of_operator, proxy, origins, &relays));
        watch(run, proxy)
    })
}

/// Ends the run for all threads, also when one of them panics.
struct Ender<'a>(&'a Run);

impl Drop for Ender<'_> {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// Waits out the run's time, and then for what has yet to happen.
fn watch(run: &Run, proxy: &Proxy) -> Memory {
    let (mut memory, began, mut overtime) = (Memory::default(), Instant::now(), None);
    loop {
        memory.sample(run, proxy);
        sleep(TICK * 4);
        let to_standby =
            || proxy.metric("stillwell_postgres_routes_total", &[("route", "standby")]);
        if run.seen(StandbyRead) == 0 && to_standby() > 0 {
            run.count(StandbyRead);
        }
        if run.is_over() || !run.is_sound() && began.elapsed() > SHORT {
            return memory;
        }
        if began.elapsed() > run.duration {
            let missing = run.missing();
            if missing.is_empty() {
                return memory;
            }
            if run.clock() - *overtime.get_or_insert(run.clock()) > PATIENCE * 3 {
                run.breach(Invariant::Service, format!("too few of {missing:?}"));
            }
        }
    }
}

/// `inflict` tells whether the fault has happened.
fn deal(
    run: &Run,
    mut chance: Rng,
    deck: &[Event],
    most_pause: u64,
    mut inflict: impl FnMut(Event, &mut Rng) -> bool,
) {
    let (_ender, mut hand) = (Ender(run), Vec::new());
    while !run.is_over() {
        if hand.is_empty() {
            hand.extend(deck);
            chance.shuffle(&mut hand);
        }
        sleep(milliseconds(&mut chance, most_pause));
        let fault = hand.pop().unwrap();
        // A fork, so that how a fault turns out has no bearing on the next.
        if inflict(fault, &mut chance.fork()) {
            run.count(fault);
        }
    }
}

fn afflict_lines(
    run: &Run,
    chance: Rng,
    clients: &Arc<Site>,
    origins: &[Arc<Site>],
    relays: &[Arc<Site>],
) {
    let cuts = [ClientCutSending, ClientCutReceiving, ServerCutSending, ServerCutReceiving];
    let deck = [&cuts.repeat(8)[..], &[ClientFrozen, ClientFrozen, ConnectionSilenced]].concat();
    deal(run, chance, &deck, 150, |fault, chance| {
        let site = match fault {
            ClientCutSending | ClientCutReceiving | ClientFrozen => clients,
            _ => {
                let sites = if chance.bool() { origins } else { relays };
                chance.choice(sites).unwrap()
            }
        };
        let Some(line) = chance.choice(site.lines()) else { return false };
        let line = &mut *line.state();
        let time = match fault {
            ClientFrozen => milliseconds(chance, 2500),
            ConnectionSilenced => DEADLINE * 2,
            _ => {
                let is_sending = matches!(fault, ClientCutSending | ServerCutSending);
                line.fuses[usize::from(is_sending)] = Some(any_size(chance, 14));
                // The line counts it, if it gets that far.
                return false;
            }
        };
        run.log(format!("{fault:?}: line {} of {} for {time:?}", line.id, site.name));
        (line.frozen_until, line.is_tainted) = (Some(Instant::now() + time), true);
        true
    });
}

fn afflict_origins(run: &Run, chance: Rng, origins: &[Arc<Site>]) {
    let deck = [OriginKilled, OriginFrozen, OriginSlowed, OriginReset];
    deal(run, chance, &deck, 600, |fault, chance| {
        let (site, time) = (chance.choice(origins).unwrap(), milliseconds(chance, 2500));
        run.log(format!("{fault:?}: {} for {time:?}", site.name));
        match fault {
            OriginKilled => {
                site.kill();
                sleep(time / 2);
                site.revive();
            }
            OriginFrozen => site.freeze(time),
            OriginSlowed => site.slow(time),
            _ => site.reset(),
        }
        true
    });
}

fn afflict_postgres(run: &Run, chance: Rng, proxy: &Proxy, cluster: &mut Cluster) {
    let deck = [
        PrimaryKilled,
        StandbyKilled,
        PostgresFrozen,
        PostgresSlowed,
        PostgresReset,
        ProcessTerminated,
        FailoverAfterCrash,
        FailoverAfterSilence,
        Switchover,
    ];
    deal(run, chance, &deck, 500, |fault, chance| {
        let (primary, any, time) = (cluster.primary, chance.usize(..2), milliseconds(chance, 2500));
        run.log(format!("{fault:?}: the primary is {primary}; drawn are {any} and {time:?}"));
        let mut has_happened = true;
        match fault {
            PrimaryKilled => cluster.kill_and_restart(primary),
            StandbyKilled => cluster.kill_and_restart(1 - primary),
            PostgresFrozen => cluster.freeze(any, time),
            PostgresSlowed => cluster.relays[any].slow(time),
            PostgresReset => cluster.relays[any].reset(),
            ProcessTerminated => has_happened = cluster.terminate_processes(),
            FailoverAfterCrash => cluster.fail_over_after_crash(),
            FailoverAfterSilence => cluster.fail_over_after_silence(time / 2),
            _ => _ = pause(proxy, "routed", || cluster.switch_over()),
        }
        wait_for_writes(run);
        cluster.audit(run);
        has_happened
    });
}

/// Service must come back by itself after each fault.
fn wait_for_writes(run: &Run) {
    let writes = if run.duration > SHORT { 50 } else { 15 };
    let (goal, began) = (run.seen(WriteAcknowledged) + writes, run.clock());
    while run.seen(WriteAcknowledged) < goal && !run.is_over() {
        if run.clock() - began > PATIENCE {
            return run.breach(Invariant::Service, "writes have not come back");
        }
        sleep(TICK);
    }
}

fn operate(run: &Run, chance: Rng, proxy: &Proxy, origins: &[Arc<Site>], relays: &[Arc<Site>]) {
    let (deck, mut is_lean) = ([Reloaded, Reloaded, Paused, Reconnected, ClientsKilled], false);
    deal(run, chance, &deck, 1200, |fault, chance| {
        let backend = chance.choice([&WEB_BACKENDS[..], &["routed", "bare"]].concat()).unwrap();
        run.log(format!("{fault:?}: drawn is {backend}"));
        let command = match fault {
            Paused => return pause(proxy, backend, || sleep(milliseconds(chance, 500))),
            Reconnected => vec!["reconnect", backend],
            ClientsKilled => vec!["kill", "--all", "--backend", backend],
            _ => {
                is_lean = !is_lean;
                proxy.rewrite(&config(origins, relays, is_lean));
                vec!["reload"]
            }
        };
        proxy.ctl(&command).success();
        true
    });
}

/// Tells whether the pause took hold. Clients may be in its way, and `meanwhile` runs regardless.
fn pause(proxy: &Proxy, backend: &str, meanwhile: impl FnOnce()) -> bool {
    let paused = proxy.ctl(&["pause", backend, "--timeout", "1s"]);
    meanwhile();
    proxy.ctl(&["resume", backend]).success();
    paused.status.success()
}
