//! Checked HTTP traffic and a ledger of PostgreSQL writes go through one proxy, while everything
//! around it fails. `invariants` has what must hold all the same.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STILLWELL_SEEDS=first..end` | A run for each of these seeds. |
//! | `STILLWELL_DURATION=20m` | How long each lasts at least. From 15 minutes, memory must be flat. |
//!
//! A seed fixes what each client and each source of faults does, but not how they interleave.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod faults;
mod invariants;
mod ledger;
mod line;
mod planted;
mod postgres;
mod run;
mod site;
mod stage;
mod tls;
mod web;

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use run::Run;
use stage::Stage;

const SHORT: Duration = Duration::from_secs(15);

#[test]
fn nothing_is_lost_while_everything_fails() {
    let duration = env::var("STILLWELL_DURATION")
        .map_or(SHORT, |text| humantime::parse_duration(&text).unwrap());
    for seed in support::seeds(0..1) {
        let run = Run::new(seed, duration);
        let _report = run.report_on_drop();
        let mut stage = Stage::set(&run);
        let descriptors = invariants::descriptors(&stage.proxy);
        stage.begin_traffic(&run);
        let memory = faults::inflict(&run, &mut stage);
        stage.end_traffic(&run);
        stage.cluster.audit(&run);
        run.posts.audit(&run, run.posts.first_open());
        invariants::all_is_back_at_rest(&run, &stage, &descriptors);
        memory.is_flat_and_back_at_rest(&run, &stage.proxy);
        assert!(run.is_sound(), "seed {seed} has failed; the report follows");
    }
}

#[test]
fn each_invariant_has_a_bug_that_can_still_be_planted() {
    for (bug, invariant) in planted::BUGS.iter().zip(invariants::SEVEN) {
        assert_eq!(bug.invariant, invariant.to_string());
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(bug.file);
        let planted = bug.plant(&fs::read_to_string(file).unwrap());
        assert!(planted.is_some(), "`{}` must be in {} just once", bug.after, bug.file);
    }
}
