//! pgpool-II's command line and signals.

use std::fs;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};
use stillwell_config::{ConfigFiles, Flags, LogLevel};

use super::{Launch, is_first, parse, version};
use crate::output::note;
use crate::signals::{Meanings, Received, Stop};
use crate::supervisor::{Conduct, PidFile};

const SIGNALS: Meanings = &[
    (Signal::INT, Received::Stop(Stop::AtOnce)),
    (Signal::QUIT, Received::Stop(Stop::AtOnce)),
    (Signal::TERM, Received::Stop(Stop::Outwait)),
    (Signal::HUP, Received::Reload),
    (Signal::USR1, Received::ReopenLogs),
    (Signal::USR2, Received::Nothing),
];

/// Where Debian, Red Hat and a build from source keep the file.
const PLACES: [&str; 3] =
    ["/etc/pgpool2/pgpool.conf", "/etc/pgpool-II/pgpool.conf", "/usr/local/etc/pgpool.conf"];

/// Where Debian's build has its socket and its pid file.
const DEBIANS_DIRECTORY: &str = "/var/run/postgresql";

/// Stillwell, in the place of pgpool-II
#[derive(Parser)]
#[command(name = "pgpool", args_override_self = true, infer_long_args = true)]
struct Arguments {
    /// The pgpool.conf [default: the one in /etc/pgpool2, /etc/pgpool-II or /usr/local/etc]
    #[arg(short = 'f', long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// The pool_hba.conf [default: the one beside the pgpool.conf]
    #[arg(short = 'a', long, value_name = "FILE")]
    hba_file: Option<PathBuf>,
    /// The key to AES passwords [default: $PGPOOLKEYFILE, or ~/.pgpoolkey]
    #[arg(short = 'k', long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Stay in the foreground
    #[arg(short = 'n', long)]
    dont_detach: bool,
    /// Log more
    #[arg(short = 'd', long)]
    debug: bool,
    /// How to stop
    #[arg(short = 'm', long, default_value = "smart")]
    mode: Mode,
    /// Not needed: there is no PCP port
    #[arg(short = 'F', long, value_name = "FILE")]
    pcp_file: Option<PathBuf>,
    /// Not needed: servers' states are found anew at every start
    #[arg(short = 'D', long)]
    discard_status: bool,
    /// Not needed: there is no query cache
    #[arg(short = 'C', short_alias = 'c', long)]
    clear_oidmaps: bool,
    /// Not needed: it is about pgpool-II's own code
    #[arg(short = 'x', long)]
    debug_assertions: bool,
    /// Print the version
    #[arg(short = 'v', long)]
    version: bool,
    /// What to tell the process that is running
    order: Option<Order>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Once all clients have left
    #[value(alias = "s")]
    Smart,
    /// At once
    #[value(alias = "f")]
    Fast,
    /// The same
    #[value(alias = "i")]
    Immediate,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Stop,
    Reload,
    Logrotate,
}

pub(super) fn run(mut flags: Flags) -> Result<ExitCode> {
    let arguments = match parse::<Arguments>() {
        Ok(arguments) => arguments,
        Err(code) => return Ok(code),
    };
    if arguments.version {
        let _ = writeln!(io::stderr(), "{}", version("pgpool-II version 4.3.0"));
        return Ok(ExitCode::SUCCESS);
    }
    let usual = || PLACES.into_iter().find(|it| Path::new(it).exists()).unwrap_or(PLACES[0]).into();
    let files = vec![arguments.config_file.unwrap_or_else(usual)];
    flags.hba_file = arguments.hba_file.map(path::absolute).transpose()?;
    flags.key_file = arguments.key_file.map(path::absolute).transpose()?;
    let is_writable = |directory: &&str| access(*directory, Access::WRITE_OK).is_ok();
    flags.default_socket_directory = Some(DEBIANS_DIRECTORY).filter(is_writable).map(PathBuf::from);
    let directory = [DEBIANS_DIRECTORY, "/var/run/pgpool"].into_iter().find(is_writable);
    flags.default_pid_file = directory.map(|directory| Path::new(directory).join("pgpool.pid"));
    flags.log_level = arguments.debug.then_some(LogLevel::Debug);
    if let Some(order) = arguments.order {
        let path = ConfigFiles::read(&files, &flags)?.process().pid_file;
        give(order, arguments.mode, &path.context("the configuration has no `pid_file_name`")?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.pcp_file.is_some() && is_first() {
        note("-F is not needed: there is no PCP port, and `stillwell ctl` has its commands");
    }
    let conduct = Conduct { signals: SIGNALS, ..Conduct::own() };
    Launch { files, flags, conduct, is_daemon: !arguments.dont_detach }.run(|| {})
}

/// `stop` returns when the process has ended.
fn give(order: Order, mode: Mode, pid_file: &Path) -> Result<()> {
    let id = PidFile::read(pid_file)?;
    let signal = match (order, mode) {
        (Order::Reload, _) => Signal::HUP,
        (Order::Logrotate, _) => Signal::USR1,
        (Order::Stop, Mode::Smart) => Signal::TERM,
        (Order::Stop, Mode::Fast) => Signal::INT,
        (Order::Stop, Mode::Immediate) => Signal::QUIT,
    };
    kill_process(id, signal).with_context(|| format!("cannot signal process {id}"))?;
    while matches!(order, Order::Stop) && is_running(id) {
        sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// One that only waits for its parent to collect it is not.
fn is_running(id: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
}
