//! Finding programs, and running PostgreSQL's as a user whom they accept.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use crate::Error;

/// Looks in `PATH`, and then where Debian keeps servers. PostgreSQL's own programs are first looked
/// for beside the server, so that they are of its release.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_of_postgres = name == "psql" || name.starts_with("pg");
    (postgres_directory().filter(|_| is_of_postgres).into_iter())
        .chain(search_path())
        .chain(postgres_directory())
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join(name))
        .find(|path| is_program(path))
}

/// Where `initdb` and `postgres` are: in `PATH`, or else with the newest version that Debian's
/// packages have installed. `STILLWELL_POSTGRES_BIN` names the one directory to look in instead.
pub fn postgres_directory() -> Option<PathBuf> {
    let candidates: Vec<_> = match env::var_os("STILLWELL_POSTGRES_BIN") {
        Some(directory) => vec![directory.into()],
        None => search_path().chain(debian_directories()).collect(),
    };
    let is_complete = |directory: &PathBuf| {
        ["initdb", "postgres", "psql"].iter().all(|name| is_program(&directory.join(name)))
    };
    candidates
        .into_iter()
        .find(is_complete)
        .and_then(|directory| std::path::absolute(directory).ok())
}

/// Has a program that starts PostgreSQL itself run as a user whom that accepts, and makes
/// `directory` for that user.
pub fn unprivileged(command: Command, directory: &Path) -> Result<Command, Error> {
    let installation = Installation::find()?;
    installation.make_directory(directory)?;
    Ok(installation.unprivileged(command))
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

fn debian_directories() -> impl Iterator<Item = PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut versions: Vec<_> = versions.collect();
    versions
        .sort_by_key(|entry| entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
    versions.into_iter().rev().map(|entry| entry.path().join("bin"))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

/// PostgreSQL's programs, and the account that owns their files.
#[derive(Clone)]
pub(crate) struct Installation {
    directory: PathBuf,
    /// The user and group to become, when this process is root.
    account: Option<(u32, u32)>,
}

impl Installation {
    pub(crate) fn find() -> Result<Self, Error> {
        let directory = postgres_directory().ok_or(Error::NotInstalled)?;
        let id = |flag| run(Command::new("id").args([flag, "nobody"])).ok()?.trim().parse().ok();
        let account = match rustix::process::geteuid().is_root() {
            true => Some(id("-u").zip(id("-g")).ok_or(Error::NoAccount)?),
            false => None,
        };
        Ok(Self { directory, account })
    }

    pub(crate) fn command(&self, name: &str) -> Command {
        self.unprivileged(Command::new(self.directory.join(name)))
    }

    /// Also keeps `command` from the user's `PG*` settings, and from a Ctrl-C that is meant for us.
    pub(crate) fn unprivileged(&self, mut command: Command) -> Command {
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"))
        {
            command.env_remove(name);
        }
        command.env("LC_ALL", "C").current_dir("/").stdin(Stdio::null()).process_group(0);
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group).env("HOME", "/");
        }
        command
    }

    /// Makes a directory that only the account can enter.
    pub(crate) fn make_directory(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(path)?;
        self.account.map_or(Ok(()), |(user, group)| chown(path, Some(user), Some(group)))
    }
}

/// Returns the standard output of a command that succeeds.
pub(crate) fn run(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    let output = match command.output() {
        Ok(output) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim_end().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Failed { program, output })
}
