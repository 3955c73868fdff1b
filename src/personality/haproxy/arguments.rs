//! HAProxy's flags, which are words behind one dash, and so beyond clap.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};

pub(super) const USAGE: &str = "\
Stillwell, in the place of HAProxy

Usage: haproxy [OPTIONS] -f FILE... [-- FILE...]

Options:
  -f FILE       A haproxy.cfg, or a directory of .cfg files. May be repeated
  -C DIRECTORY  Go there first
  -c            Check the configuration, and end
  -D            Go into the background once clients can connect
  -db           Stay in the foreground, whatever the file says
  -d            The same, and log more
  -dR           Don't share ports with other processes
  -dW           Take a warning for an error
  -W, -Ws       Keep a master that stays root, if the file has a `user`
  -p FILE       Write the process id there
  -n N          The global `maxconn`
  -N N          Each proxy's `maxconn`, unless it has its own
  -sf PID...    Take over from these processes, and let them finish
  -st PID...    Take over from these processes, and end them
  -q, -V        Say less, or more
  -v, -vv       Print the version";

#[derive(Default)]
pub(super) struct Arguments {
    pub(super) files: Vec<PathBuf>,
    pub(super) directory: Option<PathBuf>,
    pub(super) pid_file: Option<PathBuf>,
    pub(super) max_connections: Option<u32>,
    pub(super) max_connections_per_proxy: Option<u32>,
    /// The processes to take over from, and the signal that each is then sent.
    pub(super) replaced: Vec<(Pid, Signal)>,
    pub(super) checks: bool,
    pub(super) asks_for_version: bool,
    pub(super) asks_for_help: bool,
    pub(super) is_daemon: bool,
    pub(super) stays_in_foreground: bool,
    pub(super) has_master: bool,
    pub(super) is_debugging: bool,
    pub(super) is_quiet: bool,
    pub(super) is_strict: bool,
    pub(super) keeps_ports: bool,
    /// One line for each flag that is not needed.
    pub(super) notices: Vec<String>,
}

impl Arguments {
    pub(super) fn parse(words: impl Iterator<Item = OsString>) -> Result<Self> {
        let (mut this, mut words, mut is_verbose) = (Self::default(), words.peekable(), false);
        while let Some(word) = words.next() {
            let flag = word.to_string_lossy();
            let mut value = || words.next().with_context(|| format!("{flag} needs a value"));
            let mut needless = |why| this.notices.push(format!("{flag} is not needed: {why}"));
            match &*flag {
                "-f" => this.files.push(value()?.into()),
                "--" => this.files.extend(words.by_ref().map(PathBuf::from)),
                "-C" => this.directory = Some(value()?.into()),
                "-p" => this.pid_file = Some(value()?.into()),
                "-n" => this.max_connections = limit(&flag, &value()?)?,
                "-N" => this.max_connections_per_proxy = limit(&flag, &value()?)?,
                "-sf" | "-st" => {
                    let signal = if flag == "-sf" { Signal::USR1 } else { Signal::TERM };
                    while let Some(ids) =
                        words.next_if(|it| !it.as_encoded_bytes().starts_with(b"-"))
                    {
                        for id in ids.to_string_lossy().split_whitespace() {
                            this.replaced.push((process(&flag, id)?, signal));
                        }
                    }
                }
                "-c" => this.checks = true,
                "-v" | "-vv" => this.asks_for_version = true,
                "-h" | "--help" => this.asks_for_help = true,
                "-D" => this.is_daemon = true,
                "-db" => this.stays_in_foreground = true,
                "-d" => (this.stays_in_foreground, this.is_debugging) = (true, true),
                "-W" => this.has_master = true,
                "-Ws" => (this.has_master, this.stays_in_foreground) = (true, true),
                "-q" => this.is_quiet = true,
                "-V" => is_verbose = true,
                "-dW" => this.is_strict = true,
                "-dR" => this.keeps_ports = true,
                "-x" => {
                    value().map(|_| needless("-sf and -st take the sockets over by themselves"))?
                }
                "-S" => value()
                    .map(|_| needless("there is no master's socket; use the stats socket"))?,
                "-L" => value().map(|_| needless("nothing is shared with peers"))?,
                "-m" => value().map(|_| needless("memory follows the limits on clients"))?,
                "-dr" => {
                    needless("a name that doesn't resolve never keeps Stillwell from starting")
                }
                "-dD" => needless("doubtful settings are always warned of"),
                "-de" | "-dp" | "-dk" | "-dv" | "-dS" | "-dG" | "-dZ" | "-dF" => {
                    needless("it is about HAProxy's own code")
                }
                "-dV" => bail!("-dV is not supported: write `verify none` on the servers' lines"),
                _ => bail!("{flag:?} is no flag that Stillwell takes as `haproxy`; -h lists them"),
            }
        }
        this.is_quiet &= !is_verbose;
        Ok(this)
    }

    pub(super) fn goes_into_background(&self) -> bool {
        self.is_daemon && !self.stays_in_foreground
    }
}

/// Zero is none.
fn limit(flag: &str, value: &OsString) -> Result<Option<u32>> {
    let number = value.to_str().and_then(|text| text.parse().ok());
    Ok(Some(number.with_context(|| format!("{flag} needs a number"))?).filter(|&it| it > 0))
}

/// To `kill`, zero and below would be whole groups.
fn process(flag: &str, id: &str) -> Result<Pid> {
    let id = id.parse().ok().filter(|&id| id > 0).and_then(Pid::from_raw);
    id.with_context(|| format!("{flag} takes process ids"))
}
