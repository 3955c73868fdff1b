//! Stillwell beside its peers: `cargo xtask bench`. The method is in docs/performance.md.

mod cases;
mod kernel;
mod load;
mod measure;
mod options;
mod output;
mod process;
mod proxy;
mod reports;
mod rig;
mod statistics;
mod tools;

use std::env;
use std::path::{PathBuf, absolute};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cases::{CASES, Case};
use crate::options::{Options, USAGE};
use crate::output::Row;
use crate::rig::Rig;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let has = |flag| arguments.iter().any(|argument| argument == flag);
    let mut outcome = Ok(());
    if arguments.first().is_some_and(|first| first == tools::FLAG) {
        outcome = tools::run(&arguments[1..]);
    } else if has("--help") || has("-h") {
        println!("{USAGE}");
    } else if has("--list") {
        for case in CASES {
            println!("{:8} {:18} {}", case.method.table().name, case.name, case.about);
        }
    } else if has("--check") {
        let others: Vec<_> = arguments.iter().filter(|it| *it != "--check").cloned().collect();
        outcome = Options::parse(&others, PathBuf::new()).map(drop);
    } else {
        outcome = bench(&arguments);
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A case that fails gets no row, and the others still run.
fn bench(arguments: &[String]) -> Result<()> {
    let binary = env::var_os("STILLWELL_BINARY").context("STILLWELL_BINARY is not set")?;
    let rig = Rig::new(Options::parse(arguments, absolute(binary)?)?)?;
    if cfg!(debug_assertions) {
        eprintln!("warning: this build is not optimised, so its servers and loads are slow");
    }
    let machine = output::machine(&rig)?;
    if rig.options.writes && rig.options.cases.len() < CASES.len() {
        output::check_same(&machine)?;
    }
    let (mut rows, mut failed, start) = (Vec::new(), Vec::new(), Instant::now());
    for (index, case) in rig.options.cases.iter().enumerate() {
        let (count, seconds) = (rig.options.cases.len(), start.elapsed().as_secs());
        eprintln!("[{}/{count}, {}:{:02}] {}", index + 1, seconds / 60, seconds % 60, case.name);
        match measure(&rig, case) {
            Ok(more) => rows.extend(more),
            Err(error) => {
                eprintln!("  FAILED: {error:#}");
                failed.push(case.name);
            }
        }
    }
    output::print(&machine, &rows);
    if rig.options.writes && !rows.is_empty() {
        output::write(&machine, &rows, &failed)?;
    }
    ensure!(failed.is_empty(), "these cases failed: {}", failed.join(" "));
    Ok(())
}

fn measure(rig: &Rig, case: &Case) -> Result<Vec<Row>> {
    let mut runs = Vec::new();
    for number in 1..=rig.options.runs {
        let run = measure::run(rig, case, number)?;
        eprintln!("  run {number}: {}", output::progress(case, &run));
        runs.push(run);
    }
    Ok(output::rows(case, &runs))
}
