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
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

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

/// A port on which nothing listens at any address, and which no other caller has been given.
///
/// It lies below the range that the kernel hands out, so that no outgoing connection takes it
/// before it is bound, or while its server restarts.
pub fn free_port() -> io::Result<u16> {
    const PORTS: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..PORTS).into());
    let mut attempts = 1..PORTS;
    loop {
        let port = 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % PORTS) as u16;
        // It doesn't listen, so it is in nobody's way even if a child has it until its exec.
        let probe =
            socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_reuseaddr(&probe, true)?;
        match bind(&probe, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)) {
            Ok(()) => return Ok(port),
            Err(error) if attempts.next().is_none() => return Err(error.into()),
            Err(_) => {}
        }
    }
}
