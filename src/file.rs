//! `stillwell run` and `stillwell check`.

use std::path::Path;

use anyhow::Result;
use stillwell_config::Config;

use crate::output::{caution, say};
use crate::supervisor::{self, Source};

pub(crate) fn run(file: &Path) -> Result<()> {
    supervisor::run(Source::File(file), |_| {})
}

pub(crate) fn check(file: &Path, print: bool) -> Result<()> {
    let config = Config::load(file)?;
    crate::proxy::check(&config)?;
    config.cautions().iter().for_each(caution);
    if print {
        say(config.to_toml().trim_end());
    } else {
        let Config { postgres, http, tcp, .. } = &config;
        let listeners = postgres.listener.len() + http.listener.len() + tcp.listener.len();
        let backends = postgres.backend.len() + http.backend.len() + tcp.backend.len();
        let (listeners, backends) = (counted(listeners, "listener"), counted(backends, "backend"));
        say(format_args!("{} is valid: {listeners}, {backends}", file.display()));
    }
    Ok(())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
