//! Starting this program again, as a daemon or as a master's worker, and hearing that it is ready.
//!
//! The new process gets the same arguments. Its standard input is a socket, on which it writes one
//! byte when it is ready. Until then its errors go where the starter's do.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::process::{self, Child, Command, ExitCode, ExitStatus};
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Signal, getpid, kill_process, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use stillwell_runtime::log;

use crate::supervisor::Program;

/// The starter's id, a colon, and the role. The id tells it from one that was merely inherited.
const VARIABLE: &str = "STILLWELL_STARTER";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Daemon,
    /// With the id of the worker that it takes over from.
    Worker(Option<u32>),
}

impl Role {
    /// `None` unless this process has a starter.
    pub(super) fn given() -> Option<Self> {
        let value = env::var(VARIABLE).ok()?;
        match value.strip_prefix(&format!("{}:", parent_id()))? {
            "daemon" => Some(Self::Daemon),
            replaced => Some(Self::Worker(replaced.parse().ok())),
        }
    }

    /// Gives the process, and the socket on which it reports.
    pub(super) fn start(self, program: &Program) -> Result<(Child, UnixStream)> {
        let (path, (near, far)) = (program.path()?, UnixStream::pair()?);
        let mut command = Command::new(path);
        let role = match self {
            Self::Daemon => "daemon".to_owned(),
            Self::Worker(replaced) => {
                command.env_remove("NOTIFY_SOCKET");
                replaced.map_or(String::new(), |id| id.to_string())
            }
        };
        command.args(env::args_os().skip(1)).stdin(OwnedFd::from(far));
        command.env(VARIABLE, format!("{}:{role}", process::id()));
        Ok((command.spawn().with_context(|| format!("cannot start {path:?}"))?, near))
    }
}

/// Returns once the daemon is ready, or has failed.
pub(super) fn start_daemon(program: &Program) -> Result<ExitCode> {
    let (mut daemon, mut link) = Role::Daemon.start(program)?;
    Ok(match link.read_exact(&mut [0]) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => failure(daemon.wait()?),
    })
}

/// To end with, when the process that was to serve has ended with `status`.
pub(super) fn failure(status: ExitStatus) -> ExitCode {
    let code = status.code().and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}

/// The process that waits for this one to be ready.
pub(super) struct Starter {
    role: Role,
    link: UnixStream,
    /// Opened while that is sure to work.
    null: File,
}

impl Starter {
    pub(super) fn find() -> Result<Option<Self>> {
        let Some(role) = Role::given() else { return Ok(None) };
        let link = io::stdin().as_fd().try_clone_to_owned()?.into();
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null)?;
        if role == Role::Daemon {
            setsid().context("cannot leave the terminal")?;
        }
        Ok(Some(Self { role, link, null }))
    }

    /// A daemon lets go of the starter's output, and a worker ends with its master from now on.
    pub(super) fn report_ready(mut self) {
        if self.role == Role::Daemon {
            log::flush();
            let _ = (dup2_stdout(&self.null), dup2_stderr(&self.null));
        }
        let _ = self.link.write_all(&[1]);
        if self.role != Role::Daemon {
            thread::spawn(move || {
                let _ = io::copy(&mut self.link, &mut io::sink());
                kill_process(getpid(), Signal::TERM)
            });
        }
    }
}
