//! HAProxy's command line and signals.

mod arguments;

use std::process::ExitCode;
use std::{env, path};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use stillwell_config::{ConfigFiles, Flags, LogLevel, Process};
use stillwell_runtime::net::Account;

use self::arguments::{Arguments, USAGE};
use super::starter::{self, Role};
use super::{Launch, is_first, master, version};
use crate::output::{caution, note, say};
use crate::signals::{Meanings, Received, Stop};
use crate::supervisor::{Conduct, upgraded_process};

const SIGNALS: Meanings = &[
    (Signal::TERM, Received::Stop(Stop::AtOnce)),
    (Signal::INT, Received::Stop(Stop::AtOnce)),
    (Signal::USR1, Received::Stop(Stop::Finish)),
    (Signal::USR2, Received::Reload),
    (Signal::HUP, Received::Reload),
    (Signal::TTOU, Received::Nothing),
    (Signal::TTIN, Received::Nothing),
];

pub(super) fn run(mut flags: Flags) -> Result<ExitCode> {
    let mut arguments = Arguments::parse(env::args_os().skip(1))?;
    if arguments.asks_for_help || arguments.asks_for_version {
        say(if arguments.asks_for_help { USAGE.into() } else { version("HAProxy version 2.6.12") });
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(!arguments.files.is_empty(), "there is no configuration: name one with -f");
    let shares_addresses = !arguments.keeps_ports;
    let mut conduct =
        Conduct { signals: SIGNALS, shares_addresses, yields: true, ..Conduct::own() };
    if is_first() {
        if let Some(directory) = &arguments.directory {
            env::set_current_dir(directory)
                .with_context(|| format!("cannot go to {directory:?}"))?;
        }
        arguments.notices.iter().filter(|_| !arguments.is_quiet).for_each(note);
    }
    flags.pid_file = arguments.pid_file.as_ref().map(path::absolute).transpose()?;
    flags.max_connections = arguments.max_connections;
    flags.max_connections_per_proxy = arguments.max_connections_per_proxy;
    flags.log_level = arguments.is_debugging.then_some(LogLevel::Debug);
    flags.is_quiet = arguments.is_quiet;
    if arguments.checks {
        return check(&ConfigFiles::read(&arguments.files, &flags)?, &arguments);
    }

    let mut replaced = std::mem::take(&mut arguments.replaced);
    if let Some(Role::Worker(predecessor)) = Role::given() {
        (conduct.has_master, flags.has_no_pid_file) = (true, true);
        conduct.replaces = predecessor.map_or_else(|| ids(&replaced), |id| vec![id]);
        return Launch { files: arguments.files, flags, conduct, is_daemon: false }.run(|| {});
    }
    // Their ids may be others' by now.
    replaced.retain(|_| upgraded_process().is_none());
    conduct.replaces = ids(&replaced);
    let dismiss = || replaced.iter().for_each(|&(id, signal)| _ = kill_process(id, signal));

    // A pipe can be read only once, and so only by the process that serves.
    if arguments.files.iter().all(|path| path.is_file() || path.is_dir()) {
        let files = ConfigFiles::read(&arguments.files, &flags)?;
        arguments.is_daemon |= files.ask_for_daemon();
        if arguments.is_strict {
            refuse_cautions(&files.load()?.cautions())?;
        }
        if arguments.has_master && gives_up_root(&files.process()) {
            return match arguments.goes_into_background() && is_first() {
                true => starter::start_daemon(&conduct.program),
                false => master::run(&conduct, files.process().pid_file.as_deref(), dismiss),
            };
        }
    }
    let is_daemon = arguments.goes_into_background();
    Launch { files: arguments.files, flags, conduct, is_daemon }.run(dismiss)
}

fn ids(replaced: &[(Pid, Signal)]) -> Vec<u32> {
    replaced.iter().map(|(id, _)| id.as_raw_pid().unsigned_abs()).collect()
}

/// A process that keeps its rights needs no master, since it can reload in place.
fn gives_up_root(process: &Process) -> bool {
    let account =
        process.user.as_ref().and_then(|user| Account::find(user, process.group.as_deref()).ok());
    geteuid().is_root() && account.is_some_and(|account| account.user != 0)
}

fn check(files: &ConfigFiles, arguments: &Arguments) -> Result<ExitCode> {
    let is_loud = !arguments.is_quiet;
    files.notices().filter(|_| is_loud).for_each(note);
    let config = files.load()?;
    crate::proxy::check(&config)?;
    let cautions = config.cautions();
    if arguments.is_strict {
        refuse_cautions(&cautions)?;
    }
    if is_loud {
        cautions.iter().for_each(caution);
        say("Configuration file is valid");
    }
    Ok(ExitCode::SUCCESS)
}

fn refuse_cautions(cautions: &[String]) -> Result<()> {
    ensure!(cautions.is_empty(), "-dW takes a warning for an error: {}", cautions.join("; "));
    Ok(())
}
