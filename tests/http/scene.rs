//! A proxy in front of servers whose part a test plays itself.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::support::wire::Wire;
use crate::support::{Proxy, wait_for};

pub(crate) struct Scene {
    pub(crate) proxy: Proxy,
    address: SocketAddr,
    servers: Vec<TcpListener>,
    connections: Arc<AtomicUsize>,
}

/// What differs from two workers and one server at their default settings.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub(crate) workers: usize,
    pub(crate) servers: usize,
    /// More servers, listed first, that the test looks after.
    pub(crate) other_servers: &'a [SocketAddr],
    pub(crate) listener_keys: &'a str,
    pub(crate) backend_keys: &'a str,
    pub(crate) descriptors: Option<u32>,
}

impl Setup<'_> {
    pub(crate) const USUAL: Self = Self {
        workers: 2,
        servers: 1,
        other_servers: &[],
        listener_keys: "",
        backend_keys: "",
        descriptors: None,
    };

    pub(crate) fn start(self) -> Scene {
        let Self { workers, listener_keys, backend_keys, .. } = self;
        let servers: Vec<_> =
            (0..self.servers).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let addresses = servers.iter().map(|server| server.local_addr().unwrap());
        let addresses: Vec<_> =
            self.other_servers.iter().copied().chain(addresses).map(|at| at.to_string()).collect();
        let mut builder = Proxy::builder(&format!(
            "workers = {workers}\n\
             [http.listener.web]\naddress = \"127.0.0.1:0\"\nbackend = \"app\"\n{listener_keys}\n\
             [http.backend.app]\nservers = {addresses:?}\n{backend_keys}\n"
        ));
        if let Some(limit) = self.descriptors {
            builder = builder.descriptor_limit(limit);
        }
        let proxy = builder.start();
        Scene { address: proxy.address("web"), proxy, servers, connections: Arc::default() }
    }
}

impl Scene {
    pub(crate) fn new(listener_keys: &str, backend_keys: &str) -> Self {
        Setup { listener_keys, backend_keys, ..Setup::USUAL }.start()
    }

    /// Has one worker, so that the round robin's order is certain.
    pub(crate) fn with_servers(servers: usize, backend_keys: &str) -> Self {
        Setup { workers: 1, servers, backend_keys, ..Setup::USUAL }.start()
    }

    /// Lets the servers play themselves: see [`serve_numbered`].
    pub(crate) fn numbered(mut self, headers: &str) -> Self {
        self.connections = serve_numbered(self.take_servers(), headers);
        self
    }

    pub(crate) fn take_servers(&mut self) -> Vec<TcpListener> {
        std::mem::take(&mut self.servers)
    }

    /// How many connections the numbered servers have accepted.
    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn client(&self) -> Wire {
        Wire::connect(self.address)
    }

    /// A new client sends `request`, which must arrive unchanged on a new server connection, and
    /// the server sends `response`. Returns the client's end and the server's.
    #[track_caller]
    pub(crate) fn relay(&self, request: &str, response: &str) -> (Wire, Wire) {
        let mut client = self.client();
        client.send(request);
        let mut server = self.accept();
        server.expect(request).send(response);
        (client, server)
    }

    /// A new client whose `request` is waiting in the pool's queue.
    #[track_caller]
    pub(crate) fn queue(&self, request: &str) -> Wire {
        let waits = || self.proxy.metric("stillwell_pool_waits_total", &[("backend", "app")]);
        let (before, mut client) = (waits(), self.client());
        client.send(request);
        crate::support::wait_until("the request to be queued", || waits() > before);
        client
    }

    #[track_caller]
    pub(crate) fn accept(&self) -> Wire {
        wait_for("a connection to a server", || self.try_accept())
    }

    #[track_caller]
    pub(crate) fn expect_no_connection(&self) {
        assert!(self.try_accept().is_none(), "a server was dialled");
    }

    fn try_accept(&self) -> Option<Wire> {
        self.servers.iter().find_map(|server| {
            server.set_nonblocking(true).unwrap();
            match server.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                accepted => Some(Wire::new(accepted.unwrap().0)),
            }
        })
    }

    pub(crate) fn responses(&self, class: &str) -> u64 {
        self.proxy
            .metric("stillwell_http_responses_total", &[("listener", "web"), ("class", class)])
    }

    pub(crate) fn retries(&self, reason: &str) -> u64 {
        self.proxy.metric("stillwell_http_retries_total", &[("backend", "app"), ("reason", reason)])
    }

    pub(crate) fn failures(&self, reason: &str) -> u64 {
        self.proxy
            .metric("stillwell_http_failures_total", &[("listener", "web"), ("reason", reason)])
    }

    #[track_caller]
    pub(crate) fn wait_for_failures(&self, reason: &str, count: u64) {
        self.proxy.wait_for_metric("stillwell_http_failures_total", &[("reason", reason)], count);
    }
}

/// Answers every request with `headers` and the number of its connection, counted from 1 over all `servers`.
pub(crate) fn serve_numbered(servers: Vec<TcpListener>, headers: &str) -> Arc<AtomicUsize> {
    let connections = Arc::new(AtomicUsize::new(0));
    for server in servers {
        let (connections, headers) = (Arc::clone(&connections), headers.to_owned());
        thread::spawn(move || {
            for mut wire in server.incoming().map_while(Result::ok).map(Wire::new) {
                let number = (connections.fetch_add(1, Ordering::SeqCst) + 1).to_string();
                let response =
                    format!("HTTP/1.1 200 OK|{headers}Content-Length: {}||{number}", number.len());
                thread::spawn(move || {
                    while wire.message().is_some() && wire.try_send(&response).is_ok() {}
                });
            }
        });
    }
    connections
}
