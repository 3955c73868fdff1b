//! HAProxy's syntax, listeners, servers and checks.

mod checks;
mod listeners;
mod servers;
mod syntax;

use stillwell_config::{Config, http, tcp};

use crate::Sample;

/// What `lines` make of a proxy named `app` that listens on port 80.
#[track_caller]
fn listen(lines: &str) -> Config {
    sample(lines).load()
}

/// The first of `lines` is line 3.
fn sample(lines: &str) -> Sample {
    Sample::new(format!("listen app\n  bind :80\n{lines}\n"))
}

#[track_caller]
fn http_backend(lines: &str) -> http::Backend {
    listen(&format!("mode http\n{lines}")).http.backend["app"].clone()
}

#[track_caller]
fn tcp_backend(lines: &str) -> tcp::Backend {
    listen(lines).tcp.backend["app"].clone()
}

/// Expects that the conversion has each of `lines`.
#[track_caller]
fn expect_lines(sample: &Sample, lines: &[&str]) {
    let toml = sample.convert();
    for line in lines {
        assert!(toml.lines().any(|it| it.trim() == *line), "no {line:?} in\n{toml}");
    }
}
