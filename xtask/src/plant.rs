//! Shows that the fault harness catches a bug of each kind, in a copy of the product.

#[path = "../../tests/faults/planted.rs"]
mod planted;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::planted::BUGS;
use crate::{build_directory, cargo, repository, run};

/// Tries the bugs that are named, or all of them.
pub(crate) fn plant(names: &[String]) -> Result<()> {
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|it| it == name);
    let known = BUGS.map(|bug| bug.name);
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the bugs are {known:?}");
    // It has its own build directory too, so that no later build takes a planted binary for fresh.
    let home = build_directory()?.join("planted");
    copy_with_bugs(&home.join("tree"))?;
    run(harness(&home).arg("--no-run"))?;
    let mut missed = Vec::new();
    for bug in BUGS.iter().filter(|bug| is_chosen(bug.name)) {
        let output = harness(&home).env("STILLWELL_PLANTED", bug.name).output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let mut lines = text.lines().skip_while(|it| *it != format!("BROKEN: {}", bug.invariant));
        match lines.nth(1).filter(|_| !output.status.success()) {
            Some(first) => println!("{}: caught by \"{}\"\n{first}", bug.name, bug.invariant),
            None => {
                println!("{text}\n{}: MISSED by \"{}\"", bug.name, bug.invariant);
                missed.push(bug.name);
            }
        }
    }
    ensure!(missed.is_empty(), "the harness missed {missed:?}");
    Ok(())
}

/// Files that are as they were last time are left alone, so that they are not built again.
fn copy_with_bugs(tree: &Path) -> Result<()> {
    let mut git = Command::new("git");
    git.args(["ls-files", "--cached", "--others", "--exclude-standard"]).current_dir(repository());
    let listing = git.output().context("cannot run git")?;
    ensure!(listing.status.success(), "git cannot list the repository's files");
    for name in String::from_utf8(listing.stdout)?.lines() {
        let Ok(mut content) = fs::read(repository().join(name)) else { continue };
        for bug in BUGS.iter().filter(|bug| bug.file == name) {
            let planted = bug.plant(str::from_utf8(&content)?);
            content = planted.with_context(|| format!("{name} lacks `{}`", bug.after))?.into();
        }
        let copy = tree.join(name);
        if !fs::read(&copy).is_ok_and(|old| old == content) {
            fs::create_dir_all(copy.parent().unwrap_or(tree))?;
            fs::write(copy, content)?;
        }
    }
    Ok(())
}

fn harness(home: &Path) -> Command {
    let mut command = cargo();
    command.args(["test", "--workspace", "--test", "faults", "nothing_is_lost", "--target-dir"]);
    command.arg(home.join("build")).current_dir(home.join("tree")).env_remove("STILLWELL_BINARY");
    // The copy of the compiler's wrapper can't be run, and only release builds need it.
    command.env("RUSTC_WRAPPER", "");
    // A run that has found something ends long before this.
    command.env("STILLWELL_DURATION", "2m");
    command
}
