//! The drivers and client libraries that the tests run, from their languages' registries.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{build_directory, cargo, repository, run};

pub(crate) fn install_missing() -> Result<()> {
    let sources = repository().join("tests/drivers");
    // Inside what the tests know as `CARGO_TARGET_TMPDIR`.
    let home = build_directory()?.join("tmp/drivers");

    let requirements = sources.join("python/requirements.txt");
    unless_installed(&home.join("python"), &requirements, |directory| {
        run(Command::new("python3").args(["-m", "venv"]).arg(directory))?;
        let mut pip = Command::new(directory.join("bin/pip"));
        pip.args(["install", "--quiet", "--disable-pip-version-check", "--requirement"]);
        run(pip.arg(&requirements))
    })
    .context("cannot install the Python libraries")?;

    install_from_npm(&sources.join("node"), &home.join("node"))
        .context("cannot install node-postgres")?;

    let mut build = cargo();
    build.args([
        "build",
        "--quiet",
        "--locked",
        "--examples",
        "--manifest-path",
        "tests/drivers/sqlx/Cargo.toml",
    ]);
    run(build.arg("--target-dir").arg(home.join("sqlx"))).context("cannot build the sqlx client")
}

/// Installs in `directory` what the lock file in `source` names.
pub(crate) fn install_from_npm(source: &Path, directory: &Path) -> Result<()> {
    unless_installed(directory, &source.join("package-lock.json"), |directory| {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(source.join(name), directory.join(name))?;
        }
        let options = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
        run(Command::new("npm").args(options).current_dir(directory))
    })
}

/// Fills `directory` afresh, unless that has been done from the same `manifest`.
fn unless_installed(
    directory: &Path,
    manifest: &Path,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let (wanted, receipt) = (fs::read(manifest)?, directory.join("installed"));
    if fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory)?;
    install(directory)?;
    Ok(fs::write(receipt, wanted)?)
}
