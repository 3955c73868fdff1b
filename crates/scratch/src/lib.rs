//! A throwaway PostgreSQL, for the demo and the tests.
//!
//! Nothing made here outlives the process that made it, even if that process is killed.

mod cluster;
mod directory;
mod freezing;
mod programs;
mod server;
mod standby;

use std::io;
use std::net::{Ipv4Addr, TcpListener};

pub use cluster::Cluster;
pub use directory::Directory;
pub use programs::{find_program, postgres_directory, unprivileged};
pub use server::{Options, Server, Shutdown};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("PostgreSQL's initdb is not installed (on Debian, it is in the package postgresql)")]
    NotInstalled,
    #[error("PostgreSQL does not run as root, and there is no user `nobody` to run it as")]
    NoAccount,
    #[error("{program} failed:\n{output}")]
    Failed { program: String, output: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A loopback port on which nothing listens.
///
/// It lies below the range that the kernel hands out, so that no outgoing connection takes it
/// before it is bound, or while its server restarts.
pub fn free_port() -> io::Result<u16> {
    let mut attempts = 1..100;
    loop {
        let port = fastrand::u16(12_000..32_000);
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(_) => return Ok(port),
            Err(error) if attempts.next().is_none() => return Err(error),
            Err(_) => {}
        }
    }
}
