//! An upgrade that the new process asks for, as `haproxy -sf` and `pgbouncer -R` do.
//!
//! The old process listens on an abstract Unix socket that is named after its id. Anybody can bind
//! or reach such a name, so each side asks the kernel who the other is.

use std::future::pending;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use stillwell_runtime::succession::Link;
use tokio::net::UnixListener;
use tokio::time::sleep;

/// Where the old process waits.
#[derive(Default)]
pub(super) struct Bell(Option<UnixListener>);

impl Bell {
    pub(super) fn hang() -> io::Result<Self> {
        let socket = net::UnixListener::bind_addr(&address(std::process::id())?)?;
        socket.set_nonblocking(true)?;
        Ok(Self(Some(UnixListener::from_std(socket)?)))
    }

    /// The next process that asks, of those that could as well kill this one.
    pub(super) async fn rung(&self) -> Link {
        let Some(socket) = &self.0 else { return pending().await };
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let may_kill = |user| user == 0 || user == geteuid().as_raw();
            if stream.peer_cred().is_ok_and(|peer| may_kill(peer.uid()))
                && let Ok(link) = stream.into_std().and_then(|stream| Link::new(stream.into()))
            {
                return link;
            }
        }
    }
}

/// `None` if `process` is not there, or is not one that yields.
pub(super) fn ring(process: u32) -> Option<Link> {
    let stream = net::UnixStream::connect_addr(&address(process).ok()?).ok()?;
    let peer = socket_peercred(&stream).ok()?.pid.as_raw_pid();
    Link::new(stream.into()).ok().filter(|_| u32::try_from(peer) == Ok(process))
}

fn address(process: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("stillwell-{process}"))
}
