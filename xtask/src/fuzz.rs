//! Running the fuzz targets. Their corpora, logs and findings are kept in `target/fuzz`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{ask_compiler, cargo, repository, run};

const HOME: &str = "target/fuzz";

/// The parsers are safe code, so a sanitizer would find nothing, and stable Rust will do.
const BUILD: &str = "fuzz build --fuzz-dir fuzz/.package --target-dir target/fuzz --sanitizer none \
                     --debug-assertions --release --codegen-units 16";
const PROFILE: [(&str, &str); 3] = [
    ("CARGO_PROFILE_RELEASE_LTO", "off"),
    ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1"),
    ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16"),
];

/// An input that takes more seconds or more memory than this is a finding.
const BOUNDS: [&str; 2] = ["-timeout=20", "-rss_limit_mb=1024"];

/// In a dictionary, this and the path of a page stand for the words that it has in backquotes.
const WORDS_OF: &str = "# words of ";

struct Plan {
    seconds: NonZeroUsize,
    jobs: NonZeroUsize,
    targets: Vec<String>,
}

pub(crate) fn fuzz(arguments: &[String]) -> Result<()> {
    let Plan { seconds, jobs, targets } = Plan::of(arguments)?;
    let programs = build(&targets)?;
    let (next, clean) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        while let Some(target) = targets.get(next.fetch_add(1, Ordering::Relaxed)) {
            match run_target(&programs, target, seconds) {
                Ok(is_clean) => _ = clean.fetch_add(is_clean.into(), Ordering::Relaxed),
                Err(error) => println!("{target:<18} could not be run: {error:#}"),
            }
        }
    };
    thread::scope(|scope| (0..jobs.get().min(targets.len())).for_each(|_| _ = scope.spawn(work)));
    let failed = targets.len() - clean.into_inner();
    ensure!(failed == 0, "{failed} of {} targets did not end clean", targets.len());
    Ok(())
}

impl Plan {
    fn of(arguments: &[String]) -> Result<Self> {
        let mut known = BTreeSet::new();
        for entry in fs::read_dir(repository().join("fuzz/targets"))? {
            known.extend(entry?.path().file_stem().map(|name| name.display().to_string()));
        }
        let (mut seconds, mut jobs) = (600.try_into()?, thread::available_parallelism()?);
        let (mut named, mut arguments) = (BTreeSet::new(), arguments.iter());
        while let Some(argument) = arguments.next() {
            let mut number = || {
                let number = arguments.next().and_then(|it| it.parse().ok());
                number.with_context(|| format!("{argument} takes a number above 0"))
            };
            match argument.as_str() {
                "--seconds" => seconds = number()?,
                "--jobs" => jobs = number()?,
                name if known.contains(name) => _ = named.insert(name.to_owned()),
                other => bail!("`{other}` is none of {}", Vec::from_iter(known).join(", ")),
            }
        }
        let targets = if named.is_empty() { known } else { named };
        Ok(Self { seconds, jobs, targets: targets.into_iter().collect() })
    }
}

/// Gives the directory of the programs.
fn build(targets: &[String]) -> Result<PathBuf> {
    if !cargo().args(["fuzz", "--version"]).output().is_ok_and(|it| it.status.success()) {
        run(cargo().args(["install", "--locked", "cargo-fuzz"]))?;
    }
    // It takes one target or all.
    let only = targets.first().filter(|_| targets.len() == 1);
    run(cargo().args(BUILD.split_whitespace()).args(only).envs(PROFILE))?;
    Ok(repository().join(HOME).join(ask_compiler("--print=host-tuple")?).join("release"))
}

/// Prints a line, and tells whether it ended clean.
fn run_target(programs: &Path, target: &str, seconds: NonZeroUsize) -> Result<bool> {
    let [corpus, findings] = ["corpus", "findings"].map(|kind| format!("{HOME}/{kind}/{target}"));
    for directory in [&corpus, &findings, &format!("{HOME}/logs")] {
        fs::create_dir_all(repository().join(directory))?;
    }
    let log = format!("{HOME}/logs/{target}.log");
    let mut command = Command::new(programs.join(target));
    command.args([corpus, format!("fuzz/seeds/{target}"), format!("-artifact_prefix={findings}/")]);
    command.args(BOUNDS).arg("-print_final_stats=1");
    command.args(dictionary(target)?.map(|path| format!("-dict={path}")));
    command.current_dir(repository()).stdout(Stdio::null());

    let started = Instant::now();
    let mut child = command.stderr(File::create(repository().join(&log))?).spawn()?;
    let (status, cpu) = run_for(&mut child, seconds)?;
    let (is_clean, elapsed) = (status.success(), started.elapsed().as_secs());
    let text = String::from_utf8_lossy(&fs::read(repository().join(&log))?).into_owned();
    let last = |label| text.rsplit_once(label).and_then(|it| it.1.split_whitespace().next());
    let [runs, edges] = ["number_of_executed_units:", " cov:"].map(|it| last(it).unwrap_or("?"));
    let verdict = match last("Test unit written to") {
        _ if is_clean => "clean".to_owned(),
        Some(finding) => format!("FOUND {finding}, see {log}"),
        None => format!("FAILED, see {log}"),
    };
    println!(
        "{target:<18} {elapsed:>4} s {cpu:>4} CPU s {runs:>10} executions {edges:>6} edges  {verdict}"
    );
    Ok(is_clean)
}

/// Writes out the target's dictionary, if it has one, and gives the path.
fn dictionary(target: &str) -> Result<Option<String>> {
    let source = repository().join(format!("fuzz/dictionaries/{target}.dict"));
    let Ok(mut text) = fs::read_to_string(source) else { return Ok(None) };
    let mut words = BTreeSet::new();
    for page in text.lines().filter_map(|line| line.strip_prefix(WORDS_OF)) {
        let page = fs::read_to_string(repository().join(page)).context(page.to_owned())?;
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
        let spans = page.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
        let spans = spans.map(|span| span.trim_matches('"'));
        let fit = spans.filter(|span| (2..48).contains(&span.len()) && span.bytes().all(is_plain));
        words.extend(fit.map(|word| format!("\"{word}\"\n")));
    }
    text.extend(words);
    let path = format!("{HOME}/logs/{target}.dict");
    fs::write(repository().join(&path), text)?;
    Ok(Some(path))
}

/// Counts processor time, so that a run is as thorough on a busy machine. Gives the seconds used.
fn run_for(fuzzer: &mut Child, seconds: NonZeroUsize) -> Result<(ExitStatus, usize)> {
    loop {
        thread::sleep(Duration::from_secs(1));
        // One that has ended can be looked at until it is reaped.
        let used = cpu_seconds(fuzzer).context("cannot read its processor time")?;
        if let Some(status) = fuzzer.try_wait()? {
            return Ok((status, used));
        }
        if used >= seconds.get() {
            // libFuzzer finishes its input, prints its figures and succeeds.
            kill_process(Pid::from_child(fuzzer), Signal::USR1)?;
        }
    }
}

fn cpu_seconds(child: &Child) -> Option<usize> {
    const TICKS_IN_A_SECOND: usize = 100;
    let figures = fs::read_to_string(format!("/proc/{}/stat", child.id())).ok()?;
    let times = figures.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    Some(times.map(|ticks| ticks.parse::<usize>().ok()).sum::<Option<usize>>()? / TICKS_IN_A_SECOND)
}
