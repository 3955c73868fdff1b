//! Makes the profile by which `.cargo/profiled` guides release builds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use stillwell_scratch::find_program;

use crate::{ask, ask_compiler, bench_program, build_directory, cargo, packages, repository, run};

/// The benchmark's arguments: each kind of request, and queues, dials and several workers.
const TRAINING: &str = "--seconds 2 --runs 1 cpu queue servers workers surge-1024 reuse-5";

pub(crate) fn profile() -> Result<()> {
    let merger = merger()?;
    packages::install_for_bench()?;
    let (home, settings) = (build_directory()?.join("profile"), repository().join(".cargo"));
    let counts = home.join("counts");

    // Cargo can't tell a counting build from another, so it has a build directory of its own.
    let mut build = cargo();
    build.env("RUSTC_WRAPPER", settings.join("profiled")).env("STILLWELL_COUNT_INTO", &counts);
    run(build.args(["build", "--release", "--locked", "--target-dir"]).arg(&home))?;

    if counts.exists() {
        fs::remove_dir_all(&counts)?;
    }
    let mut bench = Command::new(bench_program()?);
    run(bench.args(TRAINING.split(' ')).env("STILLWELL_BINARY", home.join("release/stillwell")))?;

    let version = ask_compiler("--version")?;
    let release = version.split(' ').nth(1).context("the compiler gave no version")?;
    // A function that never ran is left out, and so is compiled as usual rather than as a cold one.
    let mut merge = Command::new(merger);
    merge.args(["merge", "--sparse", "--output"]);
    run(merge.arg(settings.join(format!("rustc-{release}.profdata"))).arg(counts))?;

    // Cargo does not know of the profile, and would keep what it built without it.
    run(cargo().args(["clean", "--release"]))
}

/// It must be of the compiler's own release of LLVM, as rustup's is. Another can't read the counts.
fn merger() -> Result<PathBuf> {
    const ADVICE: &str = "run `rustup component add llvm-tools`";
    let bundled = Path::new(&ask_compiler("--print=target-libdir")?).join("../bin/llvm-profdata");
    let merger = (bundled.is_file().then_some(bundled).or_else(|| find_program("llvm-profdata")))
        .with_context(|| format!("llvm-profdata is missing: {ADVICE}"))?;
    let needed = llvm_release(&ask_compiler("-vV")?)?;
    let found = llvm_release(&ask(Command::new(&merger).args(["merge", "--version"]))?)?;
    let name = merger.display();
    ensure!(found == needed, "{name} is of LLVM {found}, and the compiler of {needed}: {ADVICE}");
    Ok(merger)
}

fn llvm_release(versions: &str) -> Result<u32> {
    (versions.split_once("LLVM version"))
        .and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).split('.').next()?.parse().ok())
        .with_context(|| format!("found no version of LLVM in {versions:?}"))
}
