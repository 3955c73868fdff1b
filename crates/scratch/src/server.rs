//! A running PostgreSQL.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::programs::run;
use crate::{Cluster, Error, free_port};

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Small and quick, at the cost of durability. Shared memory that is not anonymous stays in the
/// data directory, and goes with it.
const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "fsync=off",
    "synchronous_commit=off",
    "full_page_writes=off",
    "shared_buffers=16MB",
    "max_wal_size=256MB",
    "dynamic_shared_memory_type=mmap",
    "password_encryption=scram-sha-256",
];

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Lines of `pg_hba.conf`. They follow one that trusts `postgres` on the Unix socket, whose
    /// directory other users can't enter.
    pub hba: String,
    /// Each is `name=value`.
    pub settings: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shutdown {
    /// Clients are told, and their transactions rolled back.
    Fast,
    /// As in a crash.
    Immediate,
}

/// Listens on a loopback port and a Unix socket, until it is dropped.
pub struct Server {
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    pub(crate) port: u16,
    pub(crate) postmaster: Option<Child>,
    /// The postmaster comes last, since its children's ids are theirs only while it can't reap them.
    pub(crate) frozen: Vec<Pid>,
}

impl Server {
    /// Returns once it accepts connections.
    pub fn start(cluster: Cluster, options: Options) -> Result<Self, Error> {
        let hba = format!("local all postgres trust\n{}\n", options.hba);
        let mut server = Self { cluster, options, port: 0, postmaster: None, frozen: Vec::new() };
        fs::write(server.file("hba"), hba)?;
        fs::set_permissions(server.file("hba"), Permissions::from_mode(0o644))?;
        // Another process may take the port between our choosing and PostgreSQL's binding it.
        let mut attempts = 1..3;
        loop {
            server.port = free_port()?;
            match server.resume() {
                Ok(()) => return Ok(server),
                Err(error) if attempts.next().is_none() => return Err(error),
                Err(_) => {}
            }
        }
    }

    /// Starts it again after [`Server::stop`], with the same data and addresses.
    pub fn resume(&mut self) -> Result<(), Error> {
        self.stop(Shutdown::Fast)?;
        let mut command = self.cluster.installation.command("postgres");
        command.arg("-D").arg(self.cluster.data()).arg("-k").arg(self.cluster.sockets());
        let own =
            [format!("port={}", self.port), format!("hba_file={}", self.file("hba").display())];
        for setting in
            SETTINGS.into_iter().chain(own.iter().chain(&self.options.settings).map(String::as_str))
        {
            command.args(["-c", setting]);
        }
        let log = File::options().create(true).append(true).open(self.file("log"))?;
        let postmaster =
            self.postmaster.insert(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        self.cluster.directory.watch_child(postmaster, "QUIT")?;

        // The last line of this file is the server's state. pg_ctl reads it too, but less often.
        let state = self.cluster.data().join("postmaster.pid");
        let deadline = Instant::now() + START_TIMEOUT;
        let id = format!("{}\n", postmaster.id());
        let is_ready = |text: String| text.starts_with(&id) && text.trim_end().ends_with("\nready");
        while !fs::read_to_string(&state).is_ok_and(is_ready) {
            if postmaster.try_wait()?.is_some() || Instant::now() > deadline {
                self.stop(Shutdown::Immediate)?;
                return Err(Error::Failed { program: "postgres".into(), output: self.log() });
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Returns once it has ended.
    pub fn stop(&mut self, shutdown: Shutdown) -> Result<(), Error> {
        let Some(mut postmaster) = self.postmaster.take() else { return Ok(()) };
        if postmaster.try_wait()?.is_none() {
            let signal = match shutdown {
                Shutdown::Fast => Signal::INT,
                Shutdown::Immediate => Signal::QUIT,
            };
            kill_process(Pid::from_child(&postmaster), signal).map_err(std::io::Error::from)?;
            self.thaw()?;
            postmaster.wait()?;
        }
        Ok(self.cluster.directory.forget_child()?)
    }

    /// Runs statements as the superuser, each in its own transaction unless they say otherwise.
    /// Returns their rows, one a line, with `|` between columns.
    pub fn sql(&self, database: &str, statements: &str) -> Result<String, Error> {
        let script = tempfile::tempfile_in(self.cluster.directory.path())?;
        script.write_all_at(statements.as_bytes(), 0)?;
        let mut psql = self.cluster.installation.command("psql");
        psql.args(["-XAtqw", "-v", "ON_ERROR_STOP=1", "-U", "postgres", "-d", database]);
        psql.arg("-h").arg(self.cluster.sockets()).arg("-p").arg(self.port.to_string());
        Ok(run(psql.env("PGCLIENTENCODING", "UTF8").stdin(script))?.trim_end().to_owned())
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn socket(&self) -> PathBuf {
        self.cluster.sockets().join(format!(".s.PGSQL.{}", self.port))
    }

    pub fn data_directory(&self) -> PathBuf {
        self.cluster.data()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("log")).unwrap_or_default()).into_owned()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.cluster.directory.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Should this fail, the directory's janitor tries again.
        let _ = self.stop(Shutdown::Immediate);
    }
}
