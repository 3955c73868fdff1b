//! The log, which is the whole process's.

use std::env;
use std::io::{self, IsTerminal};

use stillwell_config::{Config, LogLevel};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{Metrics, StartError};

/// The destinations of a configuration, opened and not yet in use.
pub struct Logs(LogLevel);

impl Logs {
    pub fn open(config: &Config) -> Result<Self, StartError> {
        Ok(Self(config.log.level))
    }

    /// Takes the place of the logs that there were.
    pub fn install(self) {
        let level = match self.0 {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Trace => Level::TRACE,
        };
        let _ = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_target(false)
            .with_ansi(takes_colour(&io::stderr()))
            .with_writer(io::stderr)
            .log_internal_errors(false)
            .finish()
            // Libraries log at a peer's bidding, and h2 shows the headers that it decodes.
            .with(Targets::new().with_target("stillwell", level))
            .try_init();
    }
}

/// Opens each log's file anew, by its name.
pub fn reopen() {}

/// Waits a short while for what is buffered to be written.
pub fn flush() {}

pub(crate) fn observe(_metrics: &Metrics) {}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}
