//! Project chores: `cargo xtask`.

mod debian;
mod drivers;
mod fuzz;
mod packages;
mod plant;
mod profile;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Commands:
  test [ARGUMENT...]  Install what the tests need, then run all of them and the loom models.
                      Arguments go to `cargo test --workspace`, and leave the models out.
  setup               Only install what the tests need.
  fuzz [--seconds N] [--jobs N] [TARGET...]
                      Run fuzz targets: all of them, for 600 s of CPU each, one on each core.
  faults [DURATION]   Run the harness of faults on a release build, for 20m.
  plant [BUG...]      Plant bugs in a copy of the product, and demand that tests/faults catches each.
  overload            Measure useful throughput at ten times capacity, on a release build.
  growth              Measure time and memory for inputs of two sizes, on a release build.
  bench [--seconds N] [--runs N] [--baseline PATH] [--write] [--list] [FILTER...]
                      Measure a release build beside HAProxy, nginx, PgBouncer and pgpool-II.
  profile             Remake the profile that guides release builds, from the benchmark's loads.
  typecheck           Check the types of the dashboard's JavaScript.
  package [BINARY]    Make the .deb in target/debian, of BINARY or else of a release build.";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let outcome = match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", rest)) => test(rest),
        Some(("fuzz", rest)) => fuzz::fuzz(rest),
        Some(("setup", [])) => set_up(),
        Some(("plant", names)) => plant::plant(names),
        Some(("faults", [])) => faults("20m"),
        Some(("faults", [duration])) => faults(duration),
        Some(("overload", [])) => table("overload"),
        Some(("growth", [])) => table("limits"),
        Some(("bench", rest)) => bench(rest),
        Some(("profile", [])) => profile::profile(),
        Some(("typecheck", [])) => typecheck(),
        Some(("package", [])) => debian::package(None),
        Some(("package", [binary])) => debian::package(Some(Path::new(binary))),
        Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn set_up() -> Result<()> {
    packages::install_missing()?;
    drivers::install_missing()
}

fn test(arguments: &[String]) -> Result<()> {
    set_up()?;
    run(cargo().args(["test", "--workspace", "--no-fail-fast"]).args(arguments))?;
    if arguments.is_empty() {
        loom()?;
    }
    Ok(())
}

/// The flag changes every crate's fingerprint, so the models get a build directory of their own.
fn loom() -> Result<()> {
    let flags = format!("{} --cfg stillwell_loom", env::var("RUSTFLAGS").unwrap_or_default());
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let mut command = cargo();
    command.args(["test", "--package", "stillwell-pool", "--test", "loom", "--target-dir"]);
    run(command.arg(Path::new(&target).join("loom")).env("RUSTFLAGS", flags))
}

fn faults(duration: &str) -> Result<()> {
    run(measurement("faults")?.arg("nothing_is_lost").env("STILLWELL_DURATION", duration))
}

/// Runs an ignored test, which prints a table.
fn table(test: &str) -> Result<()> {
    run(measurement(test)?.arg("--ignored"))
}

/// The command that runs a test binary against a release build, or against `STILLWELL_BINARY`.
fn measurement(test: &str) -> Result<Command> {
    packages::install_missing()?;
    let mut command = cargo();
    command.env("STILLWELL_BINARY", measured_binary()?);
    command.args(["test", "--workspace", "--test", test, "--", "--nocapture"]);
    Ok(command)
}

fn measured_binary() -> Result<PathBuf> {
    if let Some(binary) = env::var_os("STILLWELL_BINARY") {
        return Ok(binary.into());
    }
    run(cargo().args(["build", "--release"]))?;
    Ok(build_directory()?.join("release/stillwell"))
}

fn bench_program() -> Result<PathBuf> {
    run(cargo().args(["build", "--release", "--package", "stillwell-bench", "--examples"]))?;
    Ok(build_directory()?.join("release/examples/bench"))
}

fn bench(arguments: &[String]) -> Result<()> {
    let program = bench_program()?;
    let mut command = Command::new(&program);
    if !arguments.iter().any(|argument| ["--list", "--help", "-h"].contains(&argument.as_str())) {
        run(Command::new(program).arg("--check").args(arguments))?;
        packages::install_for_bench()?;
        command.env("STILLWELL_BINARY", measured_binary()?);
    }
    run(command.args(arguments))
}

fn typecheck() -> Result<()> {
    packages::install_missing()?;
    let home = build_directory()?.join("tmp/typescript");
    drivers::install_from_npm(&repository().join("xtask/typescript"), &home)
        .context("cannot install TypeScript")?;
    let mut tsc = Command::new(home.join("node_modules/.bin/tsc"));
    tsc.args(["--checkJs", "--strict", "--noEmit", "--project", "crates/admin/src/dashboard"]);
    run(tsc.current_dir(repository()))
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// This program is `debug/examples/xtask` in it.
fn build_directory() -> Result<PathBuf> {
    let program = env::current_exe()?;
    Ok(program.ancestors().nth(3).context("xtask is not in a build directory")?.to_owned())
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(repository());
    command
}

/// Shows a command, runs it, and fails if it does.
fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).collect();
    let line = words.join(" ".as_ref()).display().to_string();
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed with {status}");
    Ok(())
}

/// What a command prints, trimmed. Fails if it does.
fn ask(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Asks the compiler that [`cargo`] uses.
fn ask_compiler(flag: &str) -> Result<String> {
    let mut compiler = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    ask(compiler.arg(flag).current_dir(repository()))
}
