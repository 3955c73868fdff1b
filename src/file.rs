//! `stillwell run`, `stillwell check` and `stillwell convert`.

use std::path::PathBuf;

use anyhow::Result;
use stillwell_config::{Config, ConfigFiles, Conversion, Flags};

use crate::output::{caution, note, say};
use crate::supervisor::{self, Conduct, Source};

pub(crate) fn run(files: &[PathBuf]) -> Result<()> {
    supervisor::run(Source::Files(files, &Flags::default()), Conduct::own(), |_| {})
}

pub(crate) fn convert(files: &[PathBuf]) -> Result<()> {
    let Conversion { toml, notices } = Conversion::of(files)?;
    notices.iter().for_each(note);
    say(toml.trim_end());
    Ok(())
}

pub(crate) fn check(paths: &[PathBuf], print: bool) -> Result<()> {
    let files = ConfigFiles::read(paths, &Flags::default())?;
    files.notices().for_each(note);
    let config = files.load()?;
    crate::proxy::check(&config)?;
    config.cautions().iter().for_each(caution);
    if print {
        say(config.to_toml().trim_end());
    } else {
        let Config { postgres, http, tcp, .. } = &config;
        let listeners = postgres.listener.len() + http.listener.len() + tcp.listener.len();
        let backends = postgres.backend.len() + http.backend.len() + tcp.backend.len();
        let (listeners, backends) = (counted(listeners, "listener"), counted(backends, "backend"));
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let verb = if names.len() == 1 { "is" } else { "are" };
        say(format_args!("{} {verb} valid: {listeners}, {backends}", names.join(", ")));
    }
    Ok(())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
