//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.

use axum::body::Body;
use axum::extract::Request;
use stillwell_config::Secret;
use stillwell_runtime::operations::Command;

use crate::guard::{Way, judge};
use crate::stats;

/// The small parsers: of the files beside a configuration, of operators' commands, and of logs.
/// The first byte says which.
pub fn side_inputs(input: &[u8]) {
    let Some((kind, input)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(input);
    match kind % 12 {
        0 => stats::fuzzing::command_line(&text),
        1 => {
            stats::fuzzing::form(input);
            stats::fuzzing::page_options(&text);
        }
        2 => command(input),
        3 => request(&text),
        4 => stillwell_runtime::fuzzing::system_file(&text),
        5 => stillwell_runtime::fuzzing::logged_text(input),
        kind => stillwell_config::fuzzing::named_file(kind - 6, input),
    }
}

/// A command that is written again is the same command.
fn command(json: &[u8]) {
    let Ok(command) = serde_json::from_slice::<Command>(json) else { return };
    let written = serde_json::to_vec(&command).expect("a command can be written");
    if let Ok(again) = serde_json::from_slice::<Command>(&written) {
        assert_eq!(<&str>::from(&again), <&str>::from(&command));
    }
}

/// Without the token nobody changes anything, and from the network nobody sees more than a probe.
fn request(text: &str) {
    let mut pairs = text.lines().filter_map(|line| line.split_once(' '));
    let Some((method, target)) = pairs.next() else { return };
    let head = Request::builder().method(method).uri(target);
    let head = pairs.take(100).fold(head, |head, (name, value)| head.header(name, value));
    let Ok(request) = head.body(Body::empty()) else { return };
    // It is longer than any input, so a fuzzer can't learn it from the comparison.
    let unknown = Secret::new("t".repeat(text.len() + 1));
    let is_read = matches!(method, "GET" | "HEAD");
    let is_probe = matches!(request.uri().path(), "/healthz" | "/readyz");
    for token in [None, Some(&unknown)] {
        assert!(judge(&request, Way::Loopback, token).is_err() || is_read);
        assert!(judge(&request, Way::Network, token).is_err() || is_read && is_probe);
    }
}
