//! What comes with the proxy: generated files, the dashboard, units and alert rules.

mod alerts;
mod browser;
mod dashboard;
mod expiry;
mod generated;
mod packaging;
mod profile;
mod schema;

use std::path::{Path, PathBuf};

use crate::support::{finish, stillwell};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn generate(arguments: &[&str]) -> String {
    finish(stillwell().arg("generate").args(arguments)).success() + "\n"
}
