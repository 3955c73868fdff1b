//! Measures what the proxy spends on each kind of input, at some size and at ten times that.
//!
//! `STILLWELL_GROWTH` chooses the rows whose names contain it.

mod files;
mod traffic;

use std::fs;

use crate::support::Proxy;

/// What is counted, the smaller count, and how to have a proxy deal with so many.
type Case = (&'static str, usize, fn(usize) -> Cost);

const RUNS: usize = 3;

struct Cost {
    milliseconds: f64,
    peak_mebibytes: f64,
}

#[test]
#[ignore = "a measurement, which prints the table of docs/limits.md"]
fn growth() {
    let wanted = std::env::var("STILLWELL_GROWTH").unwrap_or_default();
    println!("\n| Input | Size | CPU, ms | at ten times | Ratio | Peak, MiB | at ten times |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, size, run) in traffic::CASES.iter().chain(files::CASES) {
        if name.contains(&wanted) {
            let [usual, large] = [*size, size * 10].map(|count| cheapest(*run, count));
            let [less, more] = [&usual, &large].map(|cost| cost.milliseconds);
            let peaks = format!("{:.0} | {:.0}", usual.peak_mebibytes, large.peak_mebibytes);
            println!("| {name} | {size} | {less:.1} | {more:.1} | {:.1} | {peaks} |", more / less);
        }
    }
}

/// Noise only ever adds to a cost.
fn cheapest(run: fn(usize) -> Cost, count: usize) -> Cost {
    let costs = (0..RUNS).map(|_| run(count));
    costs.min_by(|one, other| one.milliseconds.total_cmp(&other.milliseconds)).unwrap()
}

/// The time that the proxy's threads run for during `work`, and the most that it has ever held.
fn measure(proxy: &Proxy, work: impl FnOnce()) -> Cost {
    let nanoseconds = || -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap().flatten();
        let figures = threads.flat_map(|it| fs::read_to_string(it.path().join("schedstat")));
        figures.map(|line| first_number(&line)).sum()
    };
    let before = nanoseconds();
    work();
    let milliseconds = (nanoseconds() - before) / 1e6;
    Cost { milliseconds, peak_mebibytes: proxy.memory("VmHWM") as f64 / 1024.0 }
}

fn first_number(text: &str) -> f64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
