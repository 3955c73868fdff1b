//! The contenders: what they are asked to do, and starting them with their servers.

mod peers;
mod stillwell;

use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use stillwell_scratch::free_port;

use crate::process::{Process, wait_until};
use crate::rig::{Cores, Rig, USER};
use crate::{kernel, tools};

const CIPHER: &str = "TLS_AES_128_GCM_SHA256";
const CURVE: &str = "X25519";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Program {
    Stillwell,
    Baseline,
    Haproxy,
    Nginx,
    Pgbouncer,
    Pgpool,
    Relay,
}

impl Program {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stillwell => "Stillwell",
            Self::Baseline => "Baseline",
            Self::Haproxy => "HAProxy",
            Self::Nginx => "nginx",
            Self::Pgbouncer => "PgBouncer",
            Self::Pgpool => "pgpool-II",
            Self::Relay => "Bare relay",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Http,
    /// To the same origin as for HTTP.
    Tcp,
    Postgres,
}

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) protocol: Protocol,
    pub(crate) workers: usize,
    pub(crate) cores: Cores,
    pub(crate) backlog: Option<usize>,
    /// The most that a pool may have.
    pub(crate) connections: Option<usize>,
    /// Whether the peers are tuned for large messages.
    pub(crate) is_bulk: bool,
    pub(crate) has_tls: bool,
    pub(crate) has_access_log: bool,
    pub(crate) has_scram: bool,
    /// Further lines for the table of Stillwell's backend.
    pub(crate) backend: &'static str,
    /// Whether Stillwell has an admin listener.
    pub(crate) has_admin: bool,
    /// The system calls of Stillwell's that strace is to write to its log.
    pub(crate) traced: Option<&'static str>,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) servers: usize,
    pub(crate) body: usize,
    pub(crate) delay_ms: u32,
    /// With 0, it closes no connection.
    pub(crate) close_after: u32,
}

impl Setup {
    /// Where the load and the servers run.
    pub(crate) fn other_cores(&self) -> Cores {
        if self.cores == Cores::All { Cores::All } else { Cores::Last }
    }
}

/// What a configuration is written from.
struct Site<'a> {
    rig: &'a Rig,
    setup: Setup,
    port: u16,
    admin_port: u16,
    servers: Vec<u16>,
    /// It takes the proxy's output, and its access log.
    log: PathBuf,
}

impl Site<'_> {
    /// A file in PgBouncer's format. The secret is SCRAM's, so no login has to hash a password.
    fn users(&self) -> Result<PathBuf> {
        let sql = format!("SELECT rolpassword FROM pg_authid WHERE rolname = '{USER}'");
        let secret = match self.setup.has_scram {
            true => self.rig.postgres(self.setup.other_cores())?.sql("postgres", &sql)?,
            false => String::new(),
        };
        self.rig.write("users", &format!("\"{USER}\" \"{secret}\"\n"))
    }

    fn relay(&self) -> Result<Command> {
        let mut command = tools::command("relay")?;
        command.args([self.port, self.servers[0]].map(|port| port.to_string()));
        Ok(command)
    }
}

pub(crate) struct Proxy {
    pub(crate) program: Program,
    pub(crate) setup: Setup,
    pub(crate) port: u16,
    pub(crate) admin_port: u16,
    pub(crate) process: Process,
    /// Each has its own, since thousands of connections from each would be too many for one.
    pub(crate) origin: Option<Process>,
}

impl Proxy {
    /// Returns once it listens.
    pub(crate) fn start(rig: &Rig, program: Program, setup: Setup) -> Result<Self> {
        let (origin, servers) = start_servers(rig, &setup)?;
        let (port, admin_port) = (free_port()?, free_port()?);
        let site = Site { rig, setup, port, admin_port, servers, log: rig.path("proxy.log") };
        let command = match (program, &rig.options.baseline) {
            (Program::Baseline, Some(binary)) => stillwell::command(&site, binary),
            (Program::Stillwell | Program::Baseline, _) => {
                stillwell::command(&site, &rig.options.binary)
            }
            (Program::Haproxy, _) => peers::haproxy(&site),
            (Program::Nginx, _) => peers::nginx(&site),
            (Program::Pgbouncer, _) => peers::pgbouncer(&site),
            (Program::Pgpool, _) => peers::pgpool(&site),
            (Program::Relay, _) => site.relay(),
        };
        let mut process = rig.spawn_with_log(command?, setup.cores, site.log)?;
        // A build that counts for a profile writes it as it exits. strace would ignore the notice.
        process.needs_notice =
            matches!(program, Program::Pgpool | Program::Stillwell) && setup.traced.is_none();
        let listens = wait_until(Duration::from_secs(30), || {
            process.ensure_running()?;
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        })?;
        ensure!(listens, process.complaint("does not listen"));
        // Some listen before they have started their workers.
        thread::sleep(Duration::from_millis(200));
        Ok(Self { program, setup, port, admin_port, process, origin })
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        self.process.ensure_running()?;
        kernel::cpu_seconds(self.process.id())
    }
}

fn start_servers(rig: &Rig, setup: &Setup) -> Result<(Option<Process>, Vec<u16>)> {
    if setup.protocol == Protocol::Postgres {
        return Ok((None, vec![rig.postgres(setup.other_cores())?.address().port()]));
    }
    let Origin { servers, body, delay_ms, close_after } = setup.origin;
    let mut command = tools::command("origin")?;
    command.args(format!("{servers} {body} {delay_ms} {close_after}").split(' '));
    let (origin, ports) = rig.converse(command, setup.other_cores())?;
    Ok((Some(origin), ports.into_iter().map(|port| port as u16).collect()))
}
