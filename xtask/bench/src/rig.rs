//! What all cases share: the cores, a directory, a certificate and a PostgreSQL.

use std::cell::{Cell, OnceCell};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use stillwell_scratch::{Cluster, Directory, Server, find_program};

use crate::options::Options;
use crate::process::{Process, Undertaker};

pub(crate) const USER: &str = "user0";
pub(crate) const PASSWORD: &str = "not-a-secret";
/// The largest case has 9,500 clients, each with a server connection.
const DESCRIPTORS: u64 = 20_000;

const SCHEMA: &str = "
    SELECT format('CREATE ROLE user%s LOGIN', n) FROM generate_series(0, 999) n \\gexec
    CREATE DATABASE bench OWNER user0;";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cores {
    /// The first, for the proxy.
    First,
    /// The first two, for the proxy.
    Two,
    /// The last, for the load and the server.
    Last,
    All,
}

pub(crate) struct Rig {
    pub(crate) options: Options,
    cores: Vec<usize>,
    files: Cell<u32>,
    undertaker: Rc<Undertaker>,
    postgres: OnceCell<Server>,
    directory: Directory,
}

impl Rig {
    pub(crate) fn new(options: Options) -> Result<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        if maximum.is_some_and(|maximum| maximum < DESCRIPTORS) {
            eprintln!("warning: the largest cases need `ulimit -Hn` to be {DESCRIPTORS}");
        }
        let allowed = sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        ensure!(cores.len() >= 2, "the benchmark needs two cores");
        Ok(Self {
            options,
            cores,
            files: Cell::new(0),
            undertaker: Undertaker::start()?,
            postgres: OnceCell::new(),
            directory: Directory::new()?,
        })
    }

    pub(crate) fn core_count(&self) -> usize {
        self.cores.len()
    }

    /// A path that has not been given before.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.files.update(|count| count + 1);
        self.directory.path().join(format!("{}-{name}", self.files.get()))
    }

    /// Makes a file that any user can read.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(path)
    }

    pub(crate) fn spawn(&self, command: Command, cores: Cores) -> Result<Process> {
        self.spawn_with_log(command, cores, self.path("log"))
    }

    pub(crate) fn spawn_with_log(
        &self,
        command: Command,
        cores: Cores,
        log: PathBuf,
    ) -> Result<Process> {
        self.on(cores, || Process::spawn(command, log, false, &self.undertaker))
    }

    /// Starts one of the tools that take orders, and returns it with its first line.
    pub(crate) fn converse(&self, command: Command, cores: Cores) -> Result<(Process, Vec<f64>)> {
        let spawn = || Process::spawn(command, self.path("log"), true, &self.undertaker);
        let mut process = self.on(cores, spawn)?;
        let greeting = process.answer()?;
        Ok((process, greeting))
    }

    /// A child inherits its cores, so it has them from its first instruction.
    fn on(&self, cores: Cores, spawn: impl FnOnce() -> Result<Process>) -> Result<Process> {
        self.pin(None, cores)?;
        let process = spawn();
        self.pin(None, Cores::Last)?;
        process
    }

    fn pin(&self, process: Option<Pid>, cores: Cores) -> Result<()> {
        let chosen = match cores {
            Cores::First => &self.cores[..1],
            Cores::Two => &self.cores[..2],
            Cores::Last => &self.cores[self.cores.len() - 1..],
            Cores::All => &self.cores[..],
        };
        let mut set = CpuSet::new();
        chosen.iter().for_each(|&core| set.set(core));
        Ok(sched_setaffinity(process, &set)?)
    }

    /// A file with a certificate and its ECDSA key.
    pub(crate) fn certificate(&self) -> Result<PathBuf> {
        let mut openssl = program("openssl")?;
        openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' '));
        let pem = output(openssl.args(["-subj", "/CN=localhost", "-keyout", "-"]))?;
        self.write("site.pem", &pem)
    }

    /// The server, whose new connections will run on `cores`.
    pub(crate) fn postgres(&self, cores: Cores) -> Result<&Server> {
        let server = match self.postgres.get() {
            Some(server) => server,
            None => start_postgres().map(|server| self.postgres.get_or_init(|| server))?,
        };
        let state = fs::read_to_string(server.data_directory().join("postmaster.pid"))?;
        let id = state.lines().next().and_then(|line| Pid::from_raw(line.parse().ok()?));
        self.pin(Some(id.context("PostgreSQL has no process id")?), cores)?;
        Ok(server)
    }
}

fn start_postgres() -> Result<Server> {
    let settings = ["max_connections=4200", "shared_buffers=128MB", "autovacuum=off"];
    let options = stillwell_scratch::Options {
        hba: "host bench all 127.0.0.1/32 trust".into(),
        settings: settings.map(String::from).into(),
    };
    let server = Server::start(Cluster::init()?, options)?;
    server.sql("postgres", &format!("{SCHEMA} ALTER ROLE {USER} PASSWORD '{PASSWORD}';"))?;
    server.sql("bench", "CREATE TABLE sink (line text); GRANT ALL ON sink TO PUBLIC;")?;
    output(program("pgbench")?.env_clear().arg("-iq").arg(database(server.address().port())))?;
    Ok(server)
}

/// For libpq.
pub(crate) fn database(port: u16) -> String {
    format!(
        "host=127.0.0.1 port={port} dbname=bench user={USER} password={PASSWORD} \
         sslmode=disable gssencmode=disable"
    )
}

pub(crate) fn program(name: &str) -> Result<Command> {
    Ok(Command::new(find_program(name).with_context(|| format!("{name} is not installed"))?))
}

/// The standard output of a command that succeeds.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{complaint}");
    Ok(String::from_utf8(output.stdout)?)
}
