//! Accepting on one socket, and keeping its connections few.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use stillwell_config::Address;
use stillwell_runtime::net::Listener;
use stillwell_runtime::{Stop, keep_running};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::connection::{Connection, Progress, Stage};
use crate::guard::{Caller, Way};

/// For each socket, so that a flood on a port leaves the Unix socket alone.
pub(crate) const MAX_CONNECTIONS: usize = 64;
/// The kernel doesn't say when a descriptor comes free.
pub(crate) const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Server {
    pub(crate) routes: Router,
    pub(crate) is_ending: watch::Sender<bool>,
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(crate) enum Acceptor {
    Tcp(TcpListener, Way),
    Unix(UnixListener),
}

/// The connections of one socket.
#[derive(Default)]
struct Crowd(Vec<(watch::Receiver<Progress>, JoinHandle<()>)>);

impl Server {
    pub(crate) async fn accept(self, socket: Arc<Listener>, stop: Stop) {
        // Connections learn from its end that their socket is no longer this listener's.
        let open = watch::Sender::new(());
        tokio::select! {
            biased;
            _ = stop.wait() => {}
            () = keep_running(|| self.accept_for_ever(&socket, &open)) => {}
        }
    }

    async fn accept_for_ever(&self, socket: &Listener, open: &watch::Sender<()>) {
        let acceptor = Acceptor::watch(socket).await;
        let mut crowd = Crowd::default();
        loop {
            let Ok((stream, caller)) = acceptor.accept().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            if crowd.make_room() {
                let (routes, is_ending) = (self.routes.clone(), self.is_ending.subscribe());
                let (progress, seen) = watch::channel(Progress::now(Stage::Silent));
                let connection =
                    Connection { routes, caller, progress, is_ending, socket: open.subscribe() };
                crowd.0.push((seen, tokio::spawn(connection.serve(stream))));
            }
            // A newcomer is read before a flood behind it can push it out.
            tokio::task::yield_now().await;
        }
    }
}

impl Crowd {
    /// Closes the connection that is of least use, if need be, but none that carries a command.
    fn make_room(&mut self) -> bool {
        self.0.retain(|(_, task)| !task.is_finished());
        if self.0.len() < MAX_CONNECTIONS {
            return true;
        }
        let all = self.0.iter().enumerate().map(|(index, (seen, _))| (*seen.borrow(), index));
        let spare = all.filter(|(progress, _)| progress.stage != Stage::Commanding);
        let least = spare.min_by_key(|(it, _)| (it.stage == Stage::Answering, it.since));
        least.map(|(_, index)| self.0.swap_remove(index).1.abort()).is_some()
    }
}

impl Acceptor {
    pub(crate) async fn watch(socket: &Listener) -> Self {
        loop {
            match Self::new(socket) {
                Ok(acceptor) => return acceptor,
                Err(error) => tracing::error!(%error, "cannot watch the admin listener"),
            }
            tokio::time::sleep(20 * PAUSE).await;
        }
    }

    fn new(socket: &Listener) -> io::Result<Self> {
        let descriptor = socket.as_fd().try_clone_to_owned()?;
        Ok(match socket.address() {
            Address::Unix(_) => Self::Unix(UnixListener::from_std(descriptor.into())?),
            address => {
                let way = if address.is_local() { Way::Loopback } else { Way::Network };
                Self::Tcp(TcpListener::from_std(descriptor.into())?, way)
            }
        })
    }

    pub(crate) async fn accept(&self) -> io::Result<(Box<dyn Stream>, Caller)> {
        match self {
            Self::Tcp(listener, way) => {
                let (stream, peer) = listener.accept().await?;
                Ok((Box::new(stream), Caller { way: *way, name: format!("token from {peer}") }))
            }
            Self::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let name = format!("uid {}", stream.peer_cred()?.uid());
                Ok((Box::new(stream), Caller { way: Way::Socket, name }))
            }
        }
    }
}
