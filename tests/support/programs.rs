//! Real clients.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use super::Process;

/// The built binary, or the one that `STILLWELL_BINARY` names.
pub fn stillwell() -> Command {
    let built = env!("CARGO_BIN_EXE_stillwell");
    Command::new(std::env::var_os("STILLWELL_BINARY").unwrap_or(built.into()))
}

/// The built binary, under a limit on descriptors that it cannot raise.
pub fn stillwell_with_descriptors(limit: u32) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"ulimit -n "$0" && exec "$@""#, &limit.to_string()]);
    command.arg(stillwell().get_program());
    command
}

/// `command`, in which an allocation fails, and so ends the process, once its heap and stacks would
/// be larger than that. What is reserved counts, even if it is never touched.
pub fn with_memory_limit(command: &Command, mebibytes: u32) -> Command {
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -d "$0" && exec "$@""#, &(mebibytes << 10).to_string()]);
    limited.arg(command.get_program()).args(command.get_args());
    limited
}

/// A program of the system, kept from the user's PostgreSQL and proxy settings. If it is missing,
/// the test fails and names the Debian `package`.
#[track_caller]
pub fn program(name: &str, package: &str) -> Command {
    let Some(path) = stillwell_scratch::find_program(name) else {
        panic!("{name} is missing: install the package {package}, or run `cargo xtask test`");
    };
    let mut command = Command::new(path);
    for (variable, _) in std::env::vars_os() {
        let text = variable.to_string_lossy();
        if text.starts_with("PG") || text.to_lowercase().ends_with("_proxy") {
            command.env_remove(variable);
        }
    }
    command.env("LC_ALL", "C");
    command
}

/// What `cargo xtask setup` has installed from a language's registry.
#[track_caller]
pub fn installed(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers").join(name);
    assert!(path.exists(), "{} is missing: run `cargo xtask setup`", path.display());
    path
}

/// Starts from the same clean environment as any program of the system.
pub fn own_program(path: PathBuf) -> Command {
    let mut command = program("env", "coreutils");
    command.arg(path);
    command
}

/// The Python that has the libraries of `tests/drivers/python/requirements.txt`.
pub fn python() -> Command {
    let mut command = own_program(installed("python/bin/python"));
    command.arg("-B");
    command
}

/// Prints bare rows, stops at an error and never prompts. Give it a password in `PGPASSWORD`.
pub fn psql(address: SocketAddr, user: &str, database: &str) -> Command {
    let mut command = postgres_client("psql", address, user, database);
    command.args(["-XAtqw", "-v", "ON_ERROR_STOP=1"]);
    command
}

pub fn pgbench(address: SocketAddr, user: &str, database: &str) -> Command {
    postgres_client("pgbench", address, user, database)
}

/// Prints the body, and errors but no progress.
pub fn curl() -> Command {
    let mut command = program("curl", "curl");
    command.args(["-q", "--silent", "--show-error"]);
    command
}

fn postgres_client(name: &str, address: SocketAddr, user: &str, database: &str) -> Command {
    let mut command = program(name, "postgresql");
    command.env("PGHOST", address.ip().to_string()).env("PGPORT", address.port().to_string());
    command.env("PGUSER", user).env("PGDATABASE", database).env("PGCLIENTENCODING", "UTF8");
    command
}

/// Runs a command to its end, which must come within [`super::PATIENCE`].
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let mut process = Process::spawn(command);
    let status = process.wait();
    Finished { status, stdout: process.stdout(), stderr: process.stderr() }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The standard output, less its last newline, of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout.trim_end_matches('\n').to_owned()
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "expected a failure\n{}{}", self.stdout, self.stderr);
        self.stderr
    }
}
