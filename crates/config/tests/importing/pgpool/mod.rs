//! `pgpool.conf`.

mod passwords;
mod settings;
mod syntax;

use stillwell_config::postgres::{Backend, Listener};

use crate::Sample;

/// Has no line of its own, so that a test's own lines keep their numbers when they come first.
const NODES: &str = "
backend_hostname0 = 'db0'
backend_port0 = 5432
backend_weight0 = 1
backend_hostname1 = 'db1'
backend_port1 = 5432
backend_weight1 = 1
";

fn with_nodes(lines: &str) -> Sample {
    Sample::new(format!("{lines}{NODES}"))
}

#[track_caller]
fn listener(sample: &Sample) -> Listener {
    sample.load().postgres.listener["pgpool"].clone()
}

#[track_caller]
fn backend(sample: &Sample) -> Backend {
    sample.load().postgres.backend["pgpool"].clone()
}

#[track_caller]
fn expect_in_conversion(sample: &Sample, pieces: &[&str]) {
    sample.load();
    let toml = sample.convert();
    for piece in pieces {
        assert!(toml.contains(piece), "{piece} is not in\n{toml}");
    }
}
