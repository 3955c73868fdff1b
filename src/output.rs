//! What the commands write: results to standard output, logs and errors to standard error.
//!
//! A reader that has gone away is no reason to stop a proxy, so failed writes are ignored.

use std::fmt::Display;
use std::io::{self, Write};

use stillwell_config::Diagnostics;
pub(crate) use stillwell_runtime::log::takes_colour;

pub(crate) fn say(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "note: {text}");
}

pub(crate) fn caution(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {text}");
}

pub(crate) fn report(error: &anyhow::Error) {
    let text = match error.downcast_ref::<Diagnostics>() {
        Some(problems) => problems.render(takes_colour(&io::stderr())),
        None => format!("error: {error:#}"),
    };
    let _ = writeln!(io::stderr(), "{text}");
}
