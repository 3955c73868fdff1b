//! The .deb. What goes where is in `[package.metadata.deb]` of the root's Cargo.toml.

use std::fs::{self, File};
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{build_directory, cargo, repository, run};

/// Where that table expects the binary, and the files that the binary generates.
const STAGE: &str = "target/debian-files";

const GENERATED: &[(&str, &[&str])] = &[
    ("stillwell.1", &["man"]),
    ("stillwell.schema.json", &["schema"]),
    ("stillwell.bash", &["completions", "bash"]),
    ("stillwell.fish", &["completions", "fish"]),
    ("stillwell.zsh", &["completions", "zsh"]),
];

pub(crate) fn package(binary: Option<&Path>) -> Result<()> {
    let has_tool = cargo().args(["deb", "--version"]).output().is_ok_and(|it| it.status.success());
    ensure!(has_tool, "cargo-deb is missing: run `cargo install --locked cargo-deb`");
    let binary = match binary {
        Some(binary) => path::absolute(binary)?,
        None => {
            run(cargo().args(["build", "--release", "--locked"]))?;
            build_directory()?.join("release/stillwell")
        }
    };

    let stage = repository().join(STAGE);
    fs::create_dir_all(&stage).with_context(|| format!("cannot make {STAGE}"))?;
    run(Command::new("strip").arg("-o").arg(stage.join("stillwell")).arg(&binary))?;
    for (name, arguments) in GENERATED {
        let file = File::create(stage.join(name))?;
        run(Command::new(&binary).arg("generate").args(*arguments).stdout(file))?;
    }
    run(cargo().args(["deb", "--no-build", "--no-strip"]))
}
