//! PgBouncer's command line and signals.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgAction, Parser};
use rustix::process::Signal;
use stillwell_config::{ConfigFiles, Flags, LogLevel};

use super::{Launch, parse, version};
use crate::output::say;
use crate::signals::{Meanings, Received, Stop};
use crate::supervisor::{Conduct, PidFile};

const SIGNALS: Meanings = &[
    (Signal::QUIT, Received::Stop(Stop::AtOnce)),
    (Signal::INT, Received::Stop(Stop::Finish)),
    // Init scripts expect a prompt end, and no transaction need be cut for that.
    (Signal::TERM, Received::Stop(Stop::Drain)),
    (Signal::HUP, Received::Reload),
    (Signal::USR1, Received::Pause),
    (Signal::USR2, Received::Resume),
];

/// Stillwell, in the place of PgBouncer
#[derive(Parser)]
#[command(name = "pgbouncer", args_override_self = true, infer_long_args = true)]
struct Arguments {
    /// Go into the background once clients can connect
    #[arg(short, long)]
    daemon: bool,
    /// Write only errors to standard error
    #[arg(short, long)]
    quiet: bool,
    /// Take over from the process that `pidfile` names
    #[arg(short = 'R', long)]
    reboot: bool,
    /// Become this user
    #[arg(short, long, value_name = "USERNAME")]
    user: Option<String>,
    /// Log more. May be repeated
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    /// A pgbouncer.ini, and any TOML files to run with it
    #[arg(value_name = "CONFIG_FILE", required_unless_present = "version")]
    files: Vec<PathBuf>,
}

pub(super) fn run(mut flags: Flags) -> Result<ExitCode> {
    let Arguments { daemon, quiet, reboot, user, verbose, files, .. } = match parse::<Arguments>() {
        Ok(arguments) if arguments.version => {
            say(version("PgBouncer 1.18.0"));
            return Ok(ExitCode::SUCCESS);
        }
        Ok(arguments) => arguments,
        Err(code) => return Ok(code),
    };
    (flags.user, flags.is_quiet) = (user, quiet || daemon);
    flags.log_level = match verbose {
        0 => None,
        1 => Some(LogLevel::Debug),
        _ => Some(LogLevel::Trace),
    };
    let mut conduct =
        Conduct { signals: SIGNALS, is_impatient: true, yields: true, ..Conduct::own() };
    if reboot {
        let path = ConfigFiles::read(&files, &flags)?.process().pid_file;
        let path = path.context("-R needs `pidfile`, to find the process to take over from")?;
        // With none running, it is a plain start.
        conduct.replaces.extend(PidFile::read(&path).map(|id| id.as_raw_pid().unsigned_abs()));
    }
    Launch { files, flags, conduct, is_daemon: daemon }.run(|| {})
}
