//! Random scripts of several clients, run directly and through a small pool, must look the same.
//!
//! They also run through a backend that sends reads to a standby, and one with `prepare_repeated`.
//! `STILLWELL_SEEDS=first..end` picks other seeds than the usual, and `STILLWELL_REPEATED=1` gives
//! every backend that key.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod client;
mod compare;
mod direct;
mod generate;
mod pooled;
mod script;
mod shrink;
mod stage;
mod themes;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use direct::Crash;
use script::{Action, Message, Script, Step};
use stage::{Layout, Stage};

/// Scripts that run at once, each on a server of its own.
const STAGES: usize = 2;
const MOST_REPORTS: usize = 8;

#[test]
fn clients_see_through_the_pool_what_they_see_directly() {
    compare_scripts(Layout::Single, support::seeds(0..1000));
}

#[test]
fn reading_from_a_standby_changes_nothing_that_clients_see() {
    let seeds = support::seeds(0..250);
    let on_standby = compare_scripts(Layout::Replicated, seeds.clone());
    println!("{on_standby} requests went to the standby");
    assert!(on_standby >= 2 * seeds.count(), "only {on_standby} requests went to the standby");
}

#[test]
fn preparing_repeated_statements_changes_nothing_that_clients_see() {
    let seeds = support::seeds(0..200);
    let served = compare_scripts(Layout::Repeating, seeds.clone());
    println!("{served} statements were served from prepared ones");
    assert!(served >= 2 * seeds.count(), "only {served} statements were served from prepared ones");
}

/// Gives the sum of the stages' [feats](Stage::feats).
fn compare_scripts(layout: Layout, seeds: Range<u64>) -> usize {
    let feats = AtomicUsize::new(0);
    let (remaining, failed, crashes) =
        (Mutex::new(seeds.clone()), Mutex::new(Vec::new()), AtomicUsize::new(0));
    let next_seed = || {
        let has_room = failed.lock().unwrap().len() < MOST_REPORTS;
        remaining.lock().unwrap().next().filter(|_| has_room)
    };
    let work = || {
        let mut stage = Stage::start(layout);
        notices_that_a_client_changes_connections(&mut stage);
        while let Some(seed) = next_seed() {
            match stage.run(&generate::script(seed, layout)) {
                Ok(None) => {}
                Ok(Some(difference)) => {
                    eprintln!("=== seed {seed} ===\n{}", shrink::shrink(&mut stage, difference));
                    failed.lock().unwrap().push(seed);
                }
                Err(Crash) => {
                    eprintln!("seed {seed} is fatal to the server even without a pooler");
                    crashes.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
        feats.fetch_add(stage.feats(), Ordering::Relaxed);
    };
    thread::scope(|scope| (0..STAGES).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds show a difference: {failed:?}");
    assert!(crashes.into_inner() <= seeds.count() / 100, "too few scripts could be compared");
    feats.into_inner()
}

/// The rest proves little unless clients do move, and a difference is reported.
fn notices_that_a_client_changes_connections(stage: &mut Stage) {
    let ask = |sql: &str, moves| Step {
        client: 0,
        moves,
        action: Action::Send(vec![Message::Query(sql.to_owned())]),
    };
    let script = Script {
        user: "owner",
        startups: vec![&[]],
        steps: vec![
            ask("insert into notes values (pg_backend_pid())", false),
            ask("select x = pg_backend_pid() from notes", true),
        ],
    };
    assert!(stage.run(&script).unwrap().is_some(), "a client that should move stayed");
}
